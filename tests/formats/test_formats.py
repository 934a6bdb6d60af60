"""Each numbered folder is what one release stored. Never edit it: every later release opens it."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.formats.write import SESSIONS, answers, plan
from tests.support.catalog import Catalog, call

STORED = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.fixture(params=STORED, ids=lambda folder: folder.name)
def stored(request, market):
    shutil.copytree(request.param / "market", market.root, dirs_exist_ok=True)
    market.commit()
    return request.param


@pytest.fixture
def recorded(stored):
    hook = in_todays_fields if int(stored.name) < 4 else None
    return json.loads((stored / "recorded.json").read_bytes(), object_hook=hook)


def in_todays_fields(found):
    """Returns what was recorded as this release words it, by the changes in CHANGELOG.md."""
    signals = {"refused": "refusals", "disliked": "feedback", "failed_assertions": "assertions"}
    if "disliked" in found:
        found["bad"] = {signal: found.pop(old) for old, signal in signals.items() if old in found}
        del found["slow"]  # it was counted by cuts that no longer exist
    if "unused" in found:  # each sample's skills are under a week old, and so not yet unused
        found["unused"] = []
    if found.get("better") == "higher":  # no sample sets its tolerance, and the default was 0.2
        found["tolerance"] = 0
    if "errors" in found and "safety" in found:  # the limits of a status's tests
        found["errors"]["limit"] = max(25, found["errors"]["limit"])
        for name in (each for each in found if each.startswith("measure:")):
            found[name]["limit"] += 100
    return found


def within(now, then):
    """`now`, without the keys that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: within(now[name], then[name]) for name in now if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(within, now, then))
    return pytest.approx(now, rel=1e-9, abs=0) if isinstance(now, float) and now % 1 else now


@pytest.mark.lowest_versions
@pytest.mark.both_databases
def test_the_database_answers_as_it_did_and_goes_on(stored, recorded, market, database):
    if database.startswith("sqlite"):
        shutil.copy(stored / "catalog.db", database.removeprefix("sqlite:///"))
    else:
        market.cli("restore", stored / "catalog.db", env={"SKILLRAMP_DB": database})
    catalog = Catalog(market, database)
    with closing(catalog.store):
        catalog.secrets, catalog.clock.now = recorded["tokens"], recorded["now"]
        paths = [each for each in recorded["answers"] if each not in SESSIONS]
        assert within(answers(catalog, paths), recorded["answers"]) == recorded["answers"]
        # Earlier releases stored `anonymous: read`, although no sample's file says so.
        has_sign_in = "sign_in" in (market.root / "catalog/catalog.yaml").read_text()
        catalog.get("/api/v1/index", status=401 if has_sign_in else 200)
        # A file that was read or packed differently would be refused, as a changed release.
        report = catalog.node.sync()
        assert not report.published and not report.refused
        on_canary = [s for s, each in recorded["answers"].items() if each.get("arm") == "canary"]
        catalog.report(*(call(each, code="TIMEOUT", id=f"later-{each}") for each in on_canary))
        catalog.tick(1)
        assert catalog.status()["state"] == "rolled_back"


def test_the_files_load(stored, recorded, market):
    assert within(plan(market.root), recorded["plan"]) == recorded["plan"]
    assert market.json("run", "query_order", "--params", '{"order_id": "A1"}')["data"]
    findings = json.loads(market.cli("review", "--all", "--format=json", exit_code=1).stdout)
    about_files = [each for each in findings["findings"] if not each["file"].startswith("skills/")]
    assert [each["file"] for each in about_files] == [".github/CODEOWNERS"]
    assert "manifest" not in {each["rule"] for each in findings["findings"]}


def test_the_lock_restores_its_bytes(stored, market):
    market.write(".skillramp/catalog.db", (stored / "catalog.db").read_bytes())
    lock = market.write("skillramp.lock", (stored / "skillramp.lock").read_bytes())
    market.cli("install")
    assert market.cli("install", "--list").stdout.count(" installed") == 7
    before, after = (
        json.loads((stored / "skillramp.lock").read_bytes()),
        json.loads(lock.read_bytes()),
    )
    # Only guide has a SKILL.md of its author's, which earlier formats rewrote.
    folder = {name: after["skills"]["guide"][name] for name in ("folder_digest", "folder_format")}
    before["skills"]["guide"] |= folder
    assert after == before | {"format": 3}
    written = (stored / "market/skills/text/guide/SKILL.md").read_bytes()
    assert (market.root / ".agents/skills/guide/SKILL.md").read_bytes() == written
