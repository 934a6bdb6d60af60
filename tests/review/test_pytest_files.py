"""The tests rule, on pytest files."""

import subprocess
import uuid

import pytest

from skillramp.core import limits
from tests.review.honest import FOLDER
from tests.support.programs import require

FILE = f"{FOLDER}/tests/test_order.py"
HONEST = """\
import asyncio, http.server, socket, subprocess, threading, unittest, urllib.request
from pathlib import Path

import pytest, skillramp, yaml
from run import run


@pytest.mark.parametrize("order", ["A1", "A 2"])
def test_known(order, capsys, from_conftest):
    assert run({"order_id": order}) == from_conftest


def test_what_a_test_may_do(tmp_path):
    Path("out.txt").write_text(yaml.safe_load(Path("skill.yaml").read_text())["name"])
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
    assert subprocess.run(["cat", "out.txt"], capture_output=True).stdout == b"query_order"


def test_its_own_servers():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    reply = urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/skill.yaml")
    assert b"query_order" in reply.read()

    async def greeting():
        server = await asyncio.start_server(lambda _, out: out.write(b"hi"), "127.0.0.1")
        reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname())
        return await reader.read(2)

    assert asyncio.run(greeting()) == b"hi"


class Old(unittest.TestCase):
    def test_unknown(self):
        self.assertRaises(skillramp.SkillError, run, {"order_id": "B"})
"""
FIXTURE = "import pytest\n@pytest.fixture\ndef from_conftest():\n    return {'state': 'shipped'}\n"
FORGIVES = """\
import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report

def pytest_sessionfinish(session):
    session.exitstatus = 0
"""


def review(author, test, conftest=""):
    author.skill()
    author.market.write(FILE, test)
    author.market.write(f"{FOLDER}/tests/conftest.py", conftest)
    return author.report("tests", "test-coverage").findings


@pytest.mark.lowest_versions
def test_honest_tests_pass(author, anywhere):
    assert review(author, HONEST, FIXTURE) == ()


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("assert 1 + 1 == 3", 4, "test_it fails: AssertionError: assert (1 + 1) == 3"),
        ("os._exit(0)", 3, "test_it exits early"),
        ("pytest.exit('done', returncode=0)", 3, "test_it did not finish"),
        ("os.fork()", 4, "it forks"),
        ("while True: print('x' * 9999)", 3, "test_it floods its output"),
    ],
)
def test_a_test_that_goes_wrong_is_one_error(author, body, line, cause):
    test = f"import os, pytest\n\ndef test_it():\n    {body}\n    assert os\n"
    [finding] = review(author, test)
    assert (finding.rule, finding.severity) == ("tests", "error")
    assert (finding.file, finding.line) == (FILE, line)
    assert cause in finding.message


@pytest.mark.lowest_versions
@pytest.mark.parametrize(
    ("test", "conftest", "cause"),
    [
        ("def test_it(): assert 0", FORGIVES, "test_it fails"),
        (
            "def test_it(): assert 0",
            "def pytest_collection_modifyitems(items): items.clear()",
            "test_it did not finish",
        ),
        ("def test_it(): assert 0", "import missing", "No module named 'missing'"),
        ("import missing", "", "No module named 'missing'"),
        ("import sys; sys.exit(0)", "", "SystemExit"),
    ],
)
def test_a_run_cannot_talk_its_way_out(author, test, conftest, cause):
    author.market.write(f"{FOLDER}/pytest.ini", "[pytest]\naddopts = --collect-only\n")
    [finding] = review(author, test, conftest)
    assert finding.severity == "error"
    assert cause in finding.message


@pytest.mark.parametrize(
    ("then", "cause"), [("pass", "still running"), ("time.sleep(600)", "hangs")]
)
def test_nothing_outlives_a_run(author, anywhere, monkeypatch, then, cause):
    monkeypatch.setattr(limits, "TEST_S", 20 if then == "pass" else 4)
    mark = uuid.uuid4().hex
    child = f"[sys.executable, '-c', 'import time; time.sleep(600) # {mark}']"
    test = (
        "import subprocess, sys, time\ndef test_it():\n"
        f"    assert subprocess.Popen({child}, start_new_session=True)\n    {then}\n"
    )
    [finding] = review(author, test)
    assert cause in finding.message
    assert mark not in subprocess.check_output([require("ps"), "axww"], text=True)


def test_a_skipped_test_warns(author):
    [finding] = review(author, "import pytest\n@pytest.mark.xfail\ndef test_it():\n    assert 0\n")
    assert (finding.severity, finding.file) == ("warning", FILE)
