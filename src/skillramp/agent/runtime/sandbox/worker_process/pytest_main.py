"""Runs a skill's pytest files, and reports each step to the host on a separate pipe.

The author's pytest settings are not read, and an exit code alone is not trusted.
"""

import json
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from skillramp.agent.runtime.sandbox.worker_process import process_limits
from skillramp.agent.runtime.sandbox.worker_process.review_mode import ReviewMode


class _Reporter:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._pipe = os.fdopen(settings["pipe"], "w", buffering=1)
        self._code = Path.cwd()
        self._idle = {tuple(place) for place in settings["idle"]}
        self._coverage = ReviewMode(settings["coverage"]).coverage

    def send(
        self, event: str, test: str = "", file: str = "", line: int = 1, why: str = ""
    ) -> None:
        self._pipe.write(json.dumps([event, test, file, line, why[:500]]) + "\n")

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self.send("loading", file=self._relative(collector.path))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.send("collected", *self._place(item))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self.send("skipped", file=report.nodeid)

    def pytest_exception_interact(self, node: Any, call: pytest.CallInfo[Any]) -> None:
        if isinstance(node, pytest.Collector) and call.excinfo:
            error = call.excinfo.value
            self._failed(("", self._relative(node.path), 1), error.__cause__ or error)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.send("started", *self._place(item))
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        if (self._relative(item.path), getattr(item, "originalname", "")) not in self._idle:
            return (yield)
        self._coverage.stop()
        try:
            return (yield)
        finally:
            self._coverage.start()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Judges a test by its exception, since a conftest.py can rewrite the report."""
        report = yield
        if report.skipped:
            self.send("skipped", *self._place(item))
        elif call.excinfo:
            self._failed(self._place(item), call.excinfo.value)
        elif call.when == "call":
            self.send("passed", *self._place(item))
        return report

    def _failed(self, place: tuple[str, str, int], error: BaseException) -> None:
        test, file, line = place
        frame = error.__traceback__
        while frame:
            if self._relative(Path(frame.tb_frame.f_code.co_filename)) == file:
                line = frame.tb_lineno
            frame = frame.tb_next
        first = next(iter(str(error).splitlines()), "")
        self.send("failed", test, file, line, f"{type(error).__name__}: {first}".rstrip(": "))

    def _place(self, item: pytest.Item) -> tuple[str, str, int]:
        test = item.nodeid.partition("::")[2][:200]
        return test, self._relative(item.path), (item.location[1] or 0) + 1

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self._code)

    def finish(self, exit_code: int) -> None:
        self._coverage.save()
        # multiprocessing keeps helpers of its own until the interpreter ends.
        if process_limits.has_children() and "multiprocessing.popen_fork" not in sys.modules:
            self.send("failed", why="a process that they started is still running")
        self.send("ended", why=pytest.ExitCode(exit_code).name)


def main() -> None:
    settings = json.loads(Path(sys.argv[1]).read_bytes())
    process_limits.limit(settings["memory_mb"])
    code, scratch = Path.cwd(), Path(settings["scratch"])
    reporter = _Reporter(settings)
    # The skill's folder is read-only. Tests work in a view of it, to which they may add files.
    (scratch / "work").mkdir()
    for path in code.iterdir():
        (scratch / "work" / path.name).symlink_to(path)
    os.chdir(scratch / "work")
    sys.path.insert(0, str(code))
    options = ["-c", os.devnull, "-p", "no:cacheprovider", "--capture=no", "--tb=line", "-qq"]
    options += [f"--rootdir={code}", f"--confcutdir={code}", "--continue-on-collection-errors"]
    files = [str(code / name) for name in settings["files"]]
    reporter.finish(pytest.main([*options, *files], [reporter]))


if __name__ == "__main__":
    main()
    os._exit(0)  # without waiting for the tests' threads
