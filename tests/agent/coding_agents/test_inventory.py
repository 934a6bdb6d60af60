"""Who holds which version, and what they said about it."""

import json

import pytest

from tests.catalog.site.shop import read, text
from tests.support.engineer import Engineer, write_instructions
from tests.support.server import free_port


@pytest.fixture
def outsider(catalog, engineer, tmp_path):
    """Someone of another team, who has locked write-notes 1.0.0."""
    secret = catalog.secrets[catalog.token("outsider", "agent", ["other"])]
    other = Engineer(tmp_path / "other", engineer.env | {"SKILLRAMP_TOKEN": secret}, "codex")
    other.env |= {"HOME": str(other.home), "SKILLRAMP_CACHE": str(other.cache)}
    other.cli("install", "write-notes@1.0.0")
    other.connect()
    return other


def installed(engineer):
    rows = json.loads(engineer.cli("report", "--installed", "--json").stdout)["installed"]
    return {row["token"]: (row["version"], row["state"], bool(row["used_at"])) for row in rows}


@pytest.mark.both_databases
def test_the_owner_sees_who_holds_a_yanked_or_unused_version(catalog, engineer, canary, outsider):
    engineer.start(session := canary("canary"))
    engineer.use(session)
    engineer.end(session)
    assert installed(engineer) == {
        "agent": ("1.1.0", "canary", True),
        "outsider": ("1.0.0", "stable", False),
    }
    catalog.steer("promote", "write-notes")
    assert installed(outsider) == {"outsider": ("1.0.0", "outdated", False)}
    catalog.post("/api/v1/skills/write-notes/1.0.0/yank", "operator", reason="It leaks")
    report = engineer.cli("report", "--installed").stdout
    assert "write-notes 1.0.0 is yanked, and is still held by outsider" in report
    assert "write-notes is installed and never used by outsider" in report
    assert "outsider,yanked" in engineer.cli("report", "--installed", "--format", "csv").stdout
    section = text(read(catalog, "/skills/write-notes", "agent"), "#installed")
    assert "outsider 1.0.0 yanked locked" in section and "never used" in section
    assert "outsider" not in catalog.get("/skills/write-notes").text

    outsider.cli("install", "--remove", "write-notes")
    outsider.start()
    engineer.start("later")
    assert installed(engineer) == {"agent": ("1.1.0", "stable", True)}


@pytest.mark.both_databases
def test_feedback_goes_to_the_session_that_last_used_the_skill(catalog, engineer, canary, outsider):
    engineer.start(session := canary("canary"))
    engineer.use(session)
    engineer.end(session)
    engineer.start(canary("stable"))
    reason = "<b>漏掉了</b> the breaking changes"
    assert "1.1.0" in engineer.cli("feedback", "Write_Notes", "BAD", "--reason", reason).stdout
    arms = catalog.status("write-notes")["arms"]
    assert (arms["canary"]["bad"]["feedback"], arms["stable"]["sessions"]) == (1, 0)
    assert reason in engineer.cli("report").stdout
    for page in ("/skills/write-notes", "/skills/write-notes/calls"):
        assert reason in text(read(catalog, page, "agent"))
        assert "breaking" not in catalog.get(page, "outsider").text
    assert "breaking" not in outsider.cli("report", "--json").stdout


def test_feedback_on_a_locked_skill_is_shown_and_is_no_evidence(
    catalog, engineer, canary, outsider
):
    outsider.start(session := canary("stable"))
    outsider.use(session)
    outsider.cli("feedback", "write-notes", "bad", "--reason", "Too long")
    assert catalog.status("write-notes")["arms"]["stable"]["sessions"] == 0
    assert "1.0.0, from outsider: bad, 'Too long'" in engineer.cli("report").stdout


def test_feedback_waits_for_a_catalog_that_is_down_and_bad_input_is_refused(catalog, engineer):
    write_instructions(catalog.market, "check-style")
    catalog.publish()
    engineer.connect("write-notes")
    assert "neither followed" in engineer.cli("feedback", "check-style", "good", exit_code=1).stderr
    engineer.cli("feedback", "write-notes", "good", "--reason", "x" * 1001, exit_code=2)
    down = f"http://127.0.0.1:{free_port()}"
    assert "later" in engineer.cli("feedback", "write-notes", "good", SKILLRAMP_URL=down).stderr
    engineer.start()
    [row] = catalog.get("/api/v1/report", "operator").json["rows"]
    assert (row["version"], row["good"]) == ("1.0.0", 1)
