"""An image that is built with `prefetch`, and a host that runs it with a read-only root."""

import json
import subprocess
import sys

import pytest

from tests.support.engineer import write_instructions
from tests.support.package_index import USES_TINY
from tests.support.sandbox import container

HOST = """
import json, sys, skillramp
with skillramp.Client() as client:
    session = client.session("a")
    results = [session.call(name) for name in sys.argv[1:]]
    routed = [card.name for card in session.route("changelog entries")]
    folders = [each.name for each in session.folder().iterdir()]
    print(json.dumps([*(each.error_code or each.data for each in results), *folders, *routed]))
"""
NOTES = ["write-notes"] * 2  # in the session's folder, and found by words of its body


@pytest.fixture
def prefetch(hub, index, monkeypatch):
    monkeypatch.setenv("SKILLRAMP_URL", hub.url)
    monkeypatch.setenv("SKILLRAMP_TOKEN", hub.token())

    def prefetch(*names, **options):
        releases = hub.catalog.market.json("prefetch", *names, **options)["releases"]
        return [
            f"{each['skill']} {each['version']}{'!' * bool(each['error'])}" for each in releases
        ]

    return prefetch


@pytest.fixture
def host(tmp_path):
    """Calls skills in a container. Its temporary folder outlives it, as a pod's does."""
    (tmp_path / "temporary").mkdir()

    def host(*names):
        command = [*container(tmp_path / "temporary", 1000), sys.executable, "-c", HOST, *names]
        done = subprocess.run(command, capture_output=True, text=True)
        return json.loads(done.stdout) if done.stdout else done.stderr

    return host


def test_an_image_starts_offline_and_then_follows_the_catalog(hub, index, prefetch, host):
    write_instructions(hub.catalog.market, body="Group the changelog entries.")
    hub.release(code=USES_TINY, dependencies=["tiny<2"])
    assert prefetch() == ["query_order 1.0.0", "write-notes 1.0.0"]
    hub.down()
    index.status = 503
    assert host("query_order") == ["1.0", *NOTES]

    hub.up()
    index.status = 200
    hub.release(name="track_parcel", code=USES_TINY, dependencies=["tiny"])
    assert host("track_parcel") == ["2.0", *NOTES]
    calls = [skill for kind, skill in hub.events("type", "skill") if kind == "call"]
    assert calls == ["query_order", "track_parcel"]

    hub.down()
    index.status = 503
    assert host("query_order", "track_parcel") == ["1.0", "2.0", *NOTES]


def test_a_revoked_token_loses_what_its_image_holds(hub, prefetch, host):
    hub.release()
    prefetch()
    hub.catalog.request("DELETE", "/api/v1/tokens/commerce", "operator", status=None)
    assert "this token is revoked" in host()
    hub.down()
    assert host("query_order") == ["UNAVAILABLE"]


def test_a_name_brings_what_it_calls_in_each_live_version(hub, prefetch):
    market = hub.catalog.market
    for name in ("unrelated", "sign_in", "spare"):
        market.skill(name)
    market.skill("run_all", code=None, type="workflow", steps=[{"id": "a", "skill": "query_order"}])
    hub.release(requires=["sign_in"])
    hub.release("1.1.0", fallback="spare")
    assert prefetch("Run-All") == [
        *("run_all 1.0.0", "query_order 1.0.0", "query_order 1.1.0"),
        *("sign_in 1.0.0", "spare 1.0.0"),
    ]


def test_a_broken_canary_is_a_warning_and_a_broken_stable_version_fails(hub, prefetch):
    hub.release()
    hub.release("1.1.0", dependencies=["absent"])
    hub.release(name="track_parcel", dependencies=["absent"])
    assert prefetch("query_order") == ["query_order 1.0.0", "query_order 1.1.0!"]
    assert prefetch("track_parcel", exit_code=1) == ["track_parcel 1.0.0!"]


def test_it_fails_if_the_cache_would_be_incomplete(hub, index, prefetch, tmp_path):
    def error(*names, exit_code=2):
        return hub.catalog.market.cli("prefetch", *names, exit_code=exit_code).stderr

    hub.release(code=USES_TINY, dependencies=["tiny"])
    assert "Did you mean query_order?" in error("query_ordr", exit_code=1)
    (tmp_path / "cache/archives").touch()
    assert "query_order 1.0.0 could not be written" in error()
    (tmp_path / "cache/archives").unlink()
    index.status = 503
    assert "could not be downloaded from the package index" in error()
    (tmp_path / "temporary").mkdir()
    command = [*container(tmp_path / "temporary"), sys.executable, "-m", "skillramp", "prefetch"]
    assert b"is read-only" in subprocess.run(command, capture_output=True).stderr
    hub.down()
    assert hub.url in error()
