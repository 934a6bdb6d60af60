"""Whose fault it is when a release cannot run, with a real uv and the real catalog."""

import errno
import socket
from typing import get_args

import pytest

from skillramp.core.protocol.events import HostCause, ShadowCause
from skillramp.core.reasons import sentences
from tests.support.catalog import QUICK_PLAN
from tests.support.market import FAILS
from tests.support.package_index import USES_TINY, wheel
from tests.support.sandbox import use_sandbox

NEEDS_TINY = {"code": USES_TINY, "dependencies": ["tiny"]}
NEWEST = "tiny-2.0-py3-none-any.whl"


@pytest.fixture
def reported(hub, index):
    """Calls a skill, and returns the error code, host problem and workflow fault of each event."""

    def reported(name="query_order", client=None):
        client, events = client or hub.client(), []
        client._core.source.report = lambda event, finish: events.append(event)
        client.session("a").call(name)
        return [(each.error_code, each.host_problem, each.workflow) for each in events]

    return reported


def only(cause):
    return [("UNAVAILABLE", cause, None)]


def test_each_cause_has_a_sentence():
    codes = {f"host_{each}" for each in get_args(HostCause)}
    assert codes | {f"shadow_{each}" for each in get_args(ShadowCause)} <= sentences().keys()


@pytest.mark.lowest_versions
def test_an_index_that_refuses_the_host(hub, index, reported):
    hub.release(**NEEDS_TINY)
    for index.status, index.file_status in ((401, 200), (403, 200), (407, 200), (200, 401)):
        assert reported() == only("index_refused")
    assert "index answered 401" in hub.client().session("b").call("query_order").error_message


def test_an_index_that_cannot_be_reached_and_a_uv_that_cannot_work(
    hub, index, reported, monkeypatch, tmp_path
):
    hub.release(**NEEDS_TINY)
    (tmp_path / "file").touch()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name, value, cause in (
            ("DEFAULT_INDEX", f"http://127.0.0.1:{closed.getsockname()[1]}", "index_unreachable"),
            ("OFFLINE", "1", "index_unreachable"),
            ("CACHE_DIR", str(tmp_path / "file/uv"), "installer_failed"),
        ):
            with monkeypatch.context() as patch:
                patch.setenv(f"UV_{name}", value)
                assert reported() == only(cause)
    for index.status, index.file_status in ((503, 200), (429, 200), (200, 500)):
        assert reported() == only("index_unreachable")


@pytest.mark.parametrize(
    ("wanted", "files", "code"),
    [
        ("absent", {}, "DEPENDENCY_ERROR"),
        ("tiny>2", {}, "DEPENDENCY_ERROR"),
        ("tiny>>2", {}, "DEPENDENCY_ERROR"),
        ("tiny==3.0", {"tiny-3.0.tar.gz": b""}, "DEPENDENCY_ERROR"),
        ("tiny", {NEWEST: wheel("2.0", {"tiny-2.0.dist-info/WHEEL": ""})}, "DEPENDENCY_ERROR"),
        ("tiny", {NEWEST: wheel("2.0", {"base64.py": "1 / 0"})}, "UNAVAILABLE"),
    ],
    ids=["no package", "no version", "malformed", "no wheel", "bad wheel", "breaks the worker"],
)
def test_a_dependency_that_cannot_work_is_the_releases(hub, index, reported, wanted, files, code):
    index.files |= files
    hub.release(code=USES_TINY, dependencies=[wanted])
    assert reported() == [(code, None, None)]


def test_a_host_with_no_sandbox_or_no_room(hub, reported, monkeypatch):
    def fail(*_):
        raise OSError(number, "It failed")

    hub.release()
    use_sandbox(monkeypatch, "none")
    assert reported() == only("no_sandbox")
    monkeypatch.setenv("SKILLRAMP_SANDBOX", "off")
    monkeypatch.setattr("skillramp.agent.runtime.sandbox.isolation.write_files", fail)
    for number, cause in ((errno.ENOSPC, "no_worker"), (errno.ENAMETOOLONG, None)):  # noqa: B007
        assert reported() == only(cause)


def test_no_workflow_or_earlier_step_is_blamed_for_a_step_or_its_fallback(hub, index, reported):
    market, index.status = hub.catalog.market, 401
    market.skill("first")
    market.skill("second", **NEEDS_TINY)
    market.skill("broken", code=FAILS, fallback="second", idempotent=True)
    for name, last in (("run_second", "second"), ("run_broken", "broken")):
        steps = [{"id": each, "skill": each} for each in ("first", last)]
        market.skill(name, code=None, type="workflow", steps=steps)
    hub.release()
    client, fine = hub.client(), (None, None, None)
    assert reported("run_second", client) == [fine, *only("index_refused") * 2]
    reported("broken", client)
    crashed = ("INTERNAL_ERROR", None, None)
    assert reported("run_broken", client) == [fine, crashed, *only("index_refused") * 2]


def test_a_workflow_is_not_blamed_for_a_step_that_cannot_be_downloaded(hub, reported):
    hub.catalog.market.skill("first")
    hub.release(code=None, type="workflow", steps=[{"id": "a", "skill": "first"}])
    client = hub.client()
    client.session("a").describe("query_order")
    hub.down()
    assert reported(client=client) == only("catalog_unreachable")


def test_the_rollout_is_held_whatever_users_say_until_the_host_is_mended(hub, index):
    def talk(numbers):
        for session in (client.session(f"s{n}") for n in numbers):
            worked = session.call("query_order").status == "success"
            session.measure(correct=worked)
            session.feedback("query_order", good=worked)
        assert client.flush()
        return hub.catalog.tick(1)

    hub.catalog.market.write("rollout/defaults.yaml", QUICK_PLAN)
    hub.release()
    hub.release("1.1.0", **NEEDS_TINY)
    client, index.status = hub.client(), 401
    assert talk(range(30)) == []
    status = hub.catalog.status()
    assert status["arms"]["canary"]["sessions"] > 10  # more than would open a circuit breaker
    assert set(status["arms"]["canary"]["bad"].values()) == {0}
    assert "package index refused its credentials" in status["reason"]
    index.status = 200
    assert talk(range(30, 90)) == []
    assert "1.1.0 promoted" in hub.catalog.tick(3 * 86400)[0]


def test_a_shadow_waits_for_the_host_and_names_the_cause(hub, index):
    def compare(client, session):
        assert client.session(session).call("query_order").status == "success"
        client._core.shadows._queue.drain(60)
        assert client.flush()
        return hub.catalog.tick(1)

    hub.catalog.market.write("rollout/query_order.yaml", {"shadow": {"sessions": 1}})
    hub.release(code="def run(params): return '2.0'", read_only=True)
    hub.release("1.1.0", **NEEDS_TINY, read_only=True)
    blocked, index.status = hub.client(), 403
    assert compare(blocked, "a") == []
    index.status = 200
    assert compare(hub.client("support"), "b") == []
    status = hub.catalog.status()
    assert (status["shadow"]["sessions"], status["shadow"]["failed"]) == (1, 0)
    assert "in 1 of the sessions, since a host's package index refused" in status["reason"]
    assert "started at 50%" in compare(blocked, "c")[0]
