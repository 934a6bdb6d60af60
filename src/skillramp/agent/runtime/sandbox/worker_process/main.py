"""A worker's main loop. It loads the skill, and answers each call with its result and its files."""

import base64
import io
import json
import os
import shutil
import site
import sys
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from skillramp.agent.runtime.sandbox.worker_process import entry_point, process_limits
from skillramp.core import limits
from skillramp.core.skill.result import SkillError, map_text, texts

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
# Scripts wrap `sys.stdout.buffer` anew, and the old wrapper would close it when collected.
_kept_streams: list[io.TextIOWrapper] = []


def main() -> None:
    # The pipes get new descriptors, so that `print` and `input` cannot touch them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _redirect_prints()
    pid = os.getpid()

    def send(line: bytes) -> None:
        if os.getpid() != pid:  # the skill forked, and its child returned here too
            os._exit(0)
        _end_prints()
        replies.write(line + b"\n")
        replies.flush()

    settings = json.loads(requests.readline())
    process_limits.limit(settings["memory_mb"])
    send(b'{"id":0}')
    requests.readline()
    try:
        runner = _SkillRunner(settings)
    except BaseException as error:
        send(json.dumps({"id": 1} | _failure(error)).encode())
        return
    send(b'{"id":1}')
    for line in requests:
        send(runner.handle(json.loads(line.decode())))


class _SkillRunner:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._scratch = Path(settings["scratch"])
        self._context = settings["context"] | {
            "scratch": self._scratch,
            "folders": tuple(map(Path, settings["folders"])),
        }
        for folder in settings["libraries"]:
            site.addsitedir(folder)
        self._review = None
        if settings["coverage"]:
            from skillramp.agent.runtime.sandbox.worker_process.review_mode import ReviewMode

            self._review = ReviewMode(settings["coverage"])
        os.chdir(settings["cwd"])
        self._entry = self._load()

    def _load(self) -> entry_point.Entry:
        settings = self._settings
        if settings["type"] == "service":
            from skillramp.agent.runtime.sandbox.worker_process import service

            declared = settings["service"], settings["env"]
            return lambda params, _: service.call(*declared, params)
        if settings["type"] == "prompt":
            from skillramp.agent.runtime.sandbox.worker_process import prompt

            return prompt.load(Path(settings["file"]), settings["parameters"])
        return entry_point.load(Path(settings["file"]))

    def handle(self, request: dict[str, Any]) -> bytes:
        os.chdir(self._settings["cwd"])
        if "files" in request:
            _fill_scratch(self._scratch, request["files"])
        if self._review:
            self._review.before_call(request)
        context = entry_point.Context(self._context, session=request["session"], key=request["key"])
        reply: dict[str, Any] = {"id": request["id"]}
        data = b"null"
        started = time.perf_counter()
        try:
            try:
                returned = self._entry(request["params"], context)
                if hasattr(type(returned), "__await__"):
                    returned = _loop().run_until_complete(returned)
            finally:
                reply["seconds"] = time.perf_counter() - started
            data = _as_json(returned)
            if not _scratch_is_empty(self._scratch):
                returned, reply["files"] = _collect_scratch(
                    self._scratch, json.loads(data), "files" in request
                )
                data = _as_json(returned)
                reply["retire"] = not _clear_scratch(self._scratch)
        except BaseException as error:
            reply |= _failure(error)
            fatal = isinstance(error, MemoryError | SystemExit)
            reply["retire"] = fatal or not _clear_scratch(self._scratch)
        if process_limits.has_children():
            reply["retire"] = True
        if self._review:
            self._review.coverage.save()
        return b'%b,"data":%b}' % (json.dumps(reply).encode()[:-1], data)


def _as_json(returned: Any) -> bytes:
    try:
        data = _encode(returned).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise SkillError(f"Its result is not JSON: {error}.", "INVALID_OUTPUT") from None
    if len(data) > limits.CALL_DATA_BYTES:
        raise SkillError(
            f"Its result is over {limits.CALL_DATA_BYTES >> 20} MiB.", "INVALID_OUTPUT"
        )
    return data


def _failure(error: BaseException) -> dict[str, Any]:
    if isinstance(error, SkillError):
        return {"error": [str(error.code or "BIZ_ERROR"), str(error.message)]}
    # An exception's text may hold anything, so a model is told only its type.
    message = f"The skill crashed with {type(error).__name__}."
    if isinstance(error, ModuleNotFoundError):
        message = f"The skill imports {error.name}, which is not among its dependencies."
    elif isinstance(error, MemoryError):
        message = "The skill ran out of memory."
    report = traceback.TracebackException.from_exception(error)
    own = (str(Path(__file__).parent), "<frozen")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(own)]
    lines = (line for line in report.format() if not line.startswith("Traceback ("))
    return {"error": ["INTERNAL_ERROR", message], "trace": "".join(lines)}


@cache
def _loop() -> Any:
    """Returns the worker's one event loop, since a skill may keep connections that belong to it."""
    import asyncio

    return asyncio.new_event_loop()


class _CappedOutput(io.RawIOBase):
    left = limits.PRINTED_BYTES

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: Any) -> int:
        if _CappedOutput.left > 0:
            _CappedOutput.left -= len(data)
            with suppress(OSError):
                os.write(2, data[: limits.PRINTED_BYTES])
        return len(data)


def _redirect_prints() -> None:
    os.dup2(2, 1)
    sys.stdout, sys.stderr = _stream(), _stream()


def _end_prints() -> None:
    for name in ("stdout", "stderr"):
        try:
            getattr(sys, name).flush()
        except Exception:  # the skill closed it, or put something else there
            setattr(sys, name, _stream())
    _CappedOutput.left = limits.PRINTED_BYTES


def _stream() -> io.TextIOWrapper:
    # Line buffered, so that what was printed before a hang or a segfault is not lost.
    buffered = io.BufferedWriter(_CappedOutput())
    stream = io.TextIOWrapper(buffered, "utf-8", "backslashreplace", line_buffering=True)
    _kept_streams.append(stream)
    return stream


def _fill_scratch(scratch: Path, files: Mapping[str, str]) -> None:
    for name, encoded in files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(base64.b64decode(encoded))


def _collect_scratch(scratch: Path, data: Any, everything: bool) -> tuple[Any, dict[str, str]]:
    """Returns the data, with paths into the folder made relative, and the files that it names."""
    present = {
        path.relative_to(scratch).as_posix(): path
        for path in scratch.rglob("*")
        if path.is_file() and not path.is_symlink()
    }
    spellings = {start + name: name for name in present for start in (f"{scratch}/", "./")}
    data = map_text(data, lambda text: spellings.get(text, text))
    names = present.keys() if everything else present.keys() & set(texts(data))
    if sum(present[name].stat().st_size for name in names) > limits.RESULT_FILES_BYTES:
        raise SkillError(
            f"Its files are over {limits.RESULT_FILES_BYTES >> 20} MiB.", "INVALID_OUTPUT"
        )
    return data, {name: base64.b64encode(present[name].read_bytes()).decode() for name in names}


def _scratch_is_empty(scratch: Path) -> bool:
    return not os.listdir(scratch)  # noqa: PTH208 - every call pays for this, and Path is slower


def _clear_scratch(scratch: Path) -> bool:
    """Empties the folder. Returns False if something in it cannot be removed."""
    try:
        for path in scratch.iterdir():
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    except OSError:
        return False
    return True


if __name__ == "__main__":
    main()
    os._exit(0)  # without waiting for the skill's threads
