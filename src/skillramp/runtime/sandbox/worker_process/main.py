"""A worker's main loop: it loads the skill, then replies to each line of JSON with another."""

import json
import os
import site
import sys
import time
import traceback
from functools import cache
from pathlib import Path
from typing import Any

from skillramp import limits
from skillramp.package.result import SkillError
from skillramp.runtime.sandbox.worker_process import entry_point, prints, process_limits, scratch

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class SkillRunner:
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
            from skillramp.runtime.sandbox.worker_process.review_mode import ReviewMode

            self._review = ReviewMode(settings["coverage"])
        os.chdir(settings["cwd"])
        self._entry = self._load()

    def _load(self) -> entry_point.Entry:
        settings = self._settings
        if settings["type"] == "service":
            from skillramp.runtime.sandbox.worker_process import service

            declared = settings["service"], settings["env"]
            return lambda params, _: service.call(*declared, params)
        if settings["type"] == "prompt":
            from skillramp.runtime.sandbox.worker_process import prompt

            return prompt.load(Path(settings["file"]), settings["parameters"])
        return entry_point.load(Path(settings["file"]))

    def handle(self, request: dict[str, Any]) -> bytes:
        os.chdir(self._settings["cwd"])
        if "files" in request:
            scratch.fill(self._scratch, request["files"])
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
            if not scratch.is_empty(self._scratch):
                returned, reply["files"] = scratch.collect(
                    self._scratch, json.loads(data), "files" in request
                )
                data = _as_json(returned)
                reply["retire"] = not scratch.clear(self._scratch)
        except BaseException as error:
            reply |= _failure(error)
            fatal = isinstance(error, MemoryError | SystemExit)
            reply["retire"] = fatal or not scratch.clear(self._scratch)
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


def main() -> None:
    if len(sys.argv) > 1:
        process_limits.fork_supervisor(int(sys.argv[1]))
    # The pipes get new descriptors, so that `print` and `input` cannot touch them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    prints.redirect()
    pid = os.getpid()

    def send(line: bytes) -> None:
        if os.getpid() != pid:  # the skill forked, and its child returned here too
            os._exit(0)
        prints.end_call()
        replies.write(line + b"\n")
        replies.flush()

    settings = json.loads(requests.readline())
    process_limits.limit(settings["memory_mb"])
    send(b'{"id":0}')
    requests.readline()
    try:
        runner = SkillRunner(settings)
    except BaseException as error:
        send(json.dumps({"id": 1} | _failure(error)).encode())
        return
    send(b'{"id":1}')
    for line in requests:
        send(runner.handle(json.loads(line.decode())))


if __name__ == "__main__":
    main()
    os._exit(0)  # without waiting for the skill's threads
