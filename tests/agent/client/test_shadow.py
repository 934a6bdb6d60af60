"""Shadow runs on the host, against the real catalog."""

import os
import random
import subprocess
import sys
import threading

import pytest

from skillramp.agent.client import shadow
from skillramp.agent.client.result_differences import differences
from skillramp.agent.client.shadow_field_names import FieldNames
from skillramp.agent.client.shadow_queue import BoundedQueue
from skillramp.core import limits
from skillramp.core.result_paths import write_path
from skillramp.core.skill.result import Result

CODE = "import os, time\ndef run(p):\n    return {'total': p.get('n'), %s}"


@pytest.fixture
def shadowed(hub):
    def begin(old, new, ignore=(), new_keys=None, **keys):
        hub.catalog.market.write("rollout/query_order.yaml", {"shadow": {"ignore": list(ignore)}})
        keys |= {"read_only": True}
        hub.release(code=CODE % old, **keys)
        hub.release("1.1.0", code=CODE % new, **keys | (new_keys or {}))
        return hub.client()

    return begin


def compare(hub, client, sessions=4):
    results = [client.session(f"s{n}").call("query_order", {"n": n}) for n in range(sessions)]
    assert {each.version for each in results} == {"1.0.0"}
    for each in results:
        (each.data or {}).clear()  # It is the caller's, and must not affect the comparison.
    client._core.shadows._queue.drain(60)
    assert client.flush()
    return hub.catalog.status()["shadow"]


def test_only_a_real_difference_is_reported_and_never_a_value(hub, shadowed):
    both = (
        "'id': os.urandom(8).hex(), 'by': {f'user{p[\"n\"]}': %d}, 'at': %d, 'items': [{'x': %d}]"
    )
    client = shadowed(both % (1, 1, 1), both % (2, 2, 2) + ", 'added': 1", ignore=["at"])
    spool = client._core.source._spool
    sent, post = [], spool._post
    spool._post = lambda batch: sent.append(batch) or post(batch)
    found = compare(hub, client)
    assert (found["differing"], found["paths"]) == (4, ["by.*", "items[].x"])
    assert b"by.*" in b"".join(sent) and b"user" not in b"".join(sent)
    assert hub.events("type", "version") == [("call", "1.0.0")] * 4


def test_the_new_version_gets_what_the_caller_gave_and_applies_its_own_defaults(hub, shadowed):
    def contract(default):
        return {"parameters": {"n": {}, "unit": {"default": default}}}

    client = shadowed(*["'unit': p['unit']"] * 2, new_keys=contract("lb"), **contract("kg"))
    assert compare(hub, client)["paths"] == ["unit"]


def test_a_failing_shadow_uses_none_of_the_callers_rate_limit_or_breaker(hub, shadowed):
    client = shadowed("", "'x': 1 / 0", rate_limit={"max_calls": 20, "window_sec": 3600})
    spool = client._core.source._spool
    sent, post = [], spool._post
    spool._post = lambda batch: sent.append(batch) or post(batch)
    assert compare(hub, client, 8)["failed"] == 8
    assert b"".join(sent).count(b'"error_code":"INTERNAL_ERROR"') == 8
    assert {client.session("a").call("query_order").status for _ in range(12)} == {"success"}
    assert "rolled back: it alone failed in 8 of 8 shadow sessions" in hub.catalog.tick()[0]


def test_calls_that_wait_are_not_repeated_once_the_shadow_is_stopped(hub, shadowed):
    client, release = shadowed("", "'x': 1"), threading.Event()
    shadows = client._core.shadows
    shadows._queue.offer(release.wait, 0)
    assert client.session("a").call("query_order").status == "success"
    assert len(shadows._queue._jobs) == 2
    hub.catalog.steer("pause")
    client.refresh()
    release.set()
    assert client.flush()
    assert shadows._runtime.pool._idle == []


def test_a_shadow_does_not_run_a_step_that_writes(hub):
    market = hub.catalog.market
    market.skill("charge", code="def run(p): return {}")
    market.write("rollout/query_order.yaml", {"shadow": {}})
    steps = [{"id": "a", "skill": "charge"}]
    for version in ("1.0.0", "1.1.0"):
        hub.release(version, code=None, type="workflow", steps=steps, read_only=True)
    client = hub.client()
    assert hub.catalog.status()["state"] == "shadowing"
    assert compare(hub, client)["sessions"] == 0
    assert "4 of the sessions, since one of its steps is not" in hub.catalog.status()["reason"]
    assert client._core.shadows._runtime.pool._idle == []


def test_a_host_that_exits_without_close_finishes_its_comparison(hub, shadowed):
    shadowed("'x': time.sleep(0.3)", "'x': time.sleep(0.3), 'y': 1")
    program = (
        "import time, skillramp.agent.client.shadow as shadow; shadow.DRAIN_S = 60\n"
        f"client = __import__('skillramp').Client({hub.url!r}, {hub.token()!r})\n"
        "client.session('a').call('query_order')\n"
        "while not client._core.shadows._runtime.pool._in_use: time.sleep(0.01)\n"
        "time.sleep(0.25)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=90)
    found = hub.catalog.status()["shadow"]
    assert (found["sessions"], found["failed"], found["not_compared"]) == (1, 0, {})


@pytest.mark.parametrize("new", ["time.sleep(60)", "os.kill(os.getpid(), 15)"])
def test_a_run_that_the_hosts_end_cuts_off_is_named_and_no_failure(hub, shadowed, monkeypatch, new):
    client = shadowed("", f"'x': {new}", timeout_ms=3000)
    monkeypatch.setattr(shadow, "DRAIN_S", 0 if "sleep" in new else 60)
    client.session("a").call("query_order")
    client.close()
    status = hub.catalog.status()
    assert (status["shadow"]["sessions"], status["shadow"]["failed"]) == (0, 0)
    assert status["reason"].endswith("since the host exited before the new version had answered")


@pytest.mark.skipif(not os.path.exists("/proc/self"), reason="it needs /proc")  # noqa: PTH110
@pytest.mark.parametrize("is_busy", [False, True])
def test_the_runs_start_beside_a_first_call_that_waits_but_not_one_that_computes(
    hub, shadowed, monkeypatch, is_busy
):
    monkeypatch.setattr(shadow, "WAITING_S", 0.2)
    computes = "sum(iter(lambda: time.thread_time() < 0.8, False)) * 0"
    code = f"'x': {computes if is_busy else 'time.sleep(1)'}"
    client = shadowed(code, f"{code}, 'added': 1")
    shadows, early = client._core.shadows, []
    submit = shadows.submit
    shadows.submit = lambda *args: (early.extend(shadows._runtime.pool._in_use), submit(*args))
    found = compare(hub, client, 1)
    assert (len(early), found["sessions"], found["differing"]) == (0 if is_busy else 2, 1, 0)


def test_the_queue_drops_what_does_not_fit_and_never_blocks(monkeypatch):
    monkeypatch.setattr(limits, "SHADOW_QUEUE_CALLS", 3)
    jobs, release, done = BoundedQueue(), threading.Event(), []
    jobs.offer(release.wait, 0)
    for number, size in enumerate((limits.SHADOW_QUEUE_BYTES + 1, 1, 1, 1)):
        jobs.offer(lambda number=number: done.append(number), size)
    release.set()
    jobs.drain(30)
    assert done == [1, 2]


@pytest.mark.parametrize(
    ("old", "new", "paths"),
    [
        ({"a": 1}, {"a": 1.0, "b": 2}, []),
        ({"a": 1, "b": None}, {"a": True}, ["a", "b"]),
        ({"a": [{"b": 1}, {"b": 2}]}, {"a": [{"b": 1, "c": 0}, {"b": 3}]}, ["a[].b"]),
        ([[1], [2]], [[1], [2, 3]], ["[][]"]),
        ("yes", {"answer": "yes"}, ["(result)"]),
    ],
)
def test_differences(old, new, paths):
    found = differences(Result("success", old), Result("success", new))
    assert sorted(map(write_path, found)) == paths


def priced(times=1, seed=0, names="abcde"):
    items = [{"name": n, "price": times * ord(n), "id": f"{seed}{n}"} for n in names]
    return random.Random(seed).sample(items, len(items))


def rows(at, price):
    return [{"value": at}, {"value": price}]


@pytest.mark.parametrize(
    ("old", "again", "new", "paths"),
    [
        (priced(), priced(seed=1), priced(seed=2), []),
        (priced(), priced(seed=1), priced(100, seed=2), ["[].price"]),
        (priced(), priced(seed=1), priced(seed=2, names="abcd"), ["[]"]),
        (priced(), priced(seed=1), [{"name": n} for n in "abcde"], ["[].id", "[].price"]),
        ([[1, 2], [3, 4]], [[4, 3], [1, 2]], [[3, 4], [2, 1]], []),
        ([1, 2, 3], [3, 1, 2], [100, 300, 200], ["[]"]),
        ([1, 2, 3], [1, 2, 3], [3, 2, 1], ["[]"]),
        ([1, 2, 3], [1, 5, 6], [7, 8, 9], []),
        ([1], [1, 2], [1, 2], []),
        ([1], [1, 2], [], ["[]"]),
        ([1], [1, 2], [5, 6], ["[]"]),
        (rows(1, 5), rows(2, 5), rows(3, 500), ["[].value"]),
        ({"id": "a", "at": 1}, {"id": "b", "at": 2}, {"id": "c", "at": 2.5}, []),
        ({"id": "a", "at": 1}, {"id": "b", "at": 2}, {}, ["at", "id"]),
        ({"id": "a", "at": 1}, {"id": "b", "at": 2}, {"id": None, "at": "3"}, ["at", "id"]),
        ({"n": 1, "cached": 1}, {"n": 1}, {"n": 1}, []),
        ({"a": {"n": 1}}, {"b": {"n": 1}}, {"c": {"n": 1}}, []),
        ({"a": {"n": 1}}, {"b": {"n": 1}}, {"c": {"n": 2}}, ["*.n"]),
        ({"a": {"n": 1}}, {"b": {"n": 1}}, {}, ["*"]),
    ],
)
def test_noise_excuses_a_value_or_an_order_and_nothing_else(old, again, new, paths):
    found = differences(*(Result("success", each) for each in (old, new, again)))
    assert sorted(map(write_path, found)) == paths


def test_noise_excuses_a_files_content_and_not_its_absence():
    old, again, new = (Result("success", files={"a": raw}) for raw in (b"1", b"2", b"3"))
    assert differences(old, new, again) == set()
    assert differences(old, Result("success"), again) == {("(files)",)}


def test_a_list_whose_order_varied_once_is_known_to_have_none():
    first, second, unordered = Result("success", [1, 2]), Result("success", [2, 1]), set()
    assert differences(first, second, first, unordered) == {(None,)}
    assert differences(first, second, second, unordered) == set()
    assert differences(first, second, first, unordered) == set()


def test_a_key_is_named_only_if_it_is_declared_or_recurs_like_a_field():
    names = FieldNames()
    names.declare({"items": {"properties": {"rare": {}}}})
    for n in range(8):
        names.observe({"total": 1, "ann@example.com": 1, "bob" if n < 3 else f"x{n}": 1}, f"s{n}")
    for _ in range(20):
        names.observe({"total": 1, "ann@example.com": 1, "one_session": 1}, "s0")
    keys = ("total", "rare", "ann@example.com", "bob", "one_session")
    assert [names.write([(key,)])[0] for key in keys] == ["total", "rare", "*", "*", "*"]
