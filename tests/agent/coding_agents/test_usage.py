"""What the hook reports. The recorded input is from real agents: see bench/real_agents.py."""

import json
import re
from pathlib import Path

import pytest
from werkzeug import Request

from skillramp.agent.coding_agents import AGENTS
from tests.support.project import REPOSITORY

RECORDED = Path(__file__).parent / "recorded"


def replay(engineer, name, session):
    recording = json.loads((RECORDED / f"{name}.json").read_text())
    transcript = engineer.home / "secret-transcript.jsonl"
    transcript.write_text("".join(json.dumps(row) + "\n" for row in recording["transcript"]))
    for event in recording["events"]:
        fields = event | {"transcript_path": str(transcript), "cwd": str(engineer.root)}
        del fields["session_id"]
        engineer.hook(fields.pop("hook_event_name"), session, **fields)


def means(catalog, arm):
    measures = catalog.status("write-notes")["measures"]
    return {name: arms[arm]["mean"] for name, arms in measures.items()}


def calls(catalog):
    rows = catalog.get("/api/v1/report", "operator").json["rows"]
    return {row["version"]: row["calls"] for row in rows if row["calls"]}


@pytest.fixture
def sent(catalog, engineer, listen):
    """The path and JSON of every POST that the engineer's machine makes."""
    requests = []

    @Request.application
    def spy(request):
        if request.method != "POST":
            return catalog.app
        requests.append((request.path, request.json))
        return catalog.http.post(request.path, data=request.data, headers=list(request.headers))

    engineer.env["SKILLRAMP_URL"] = listen(spy)
    return requests


@pytest.mark.parametrize(
    ("recording", "measures"),
    [
        ("claude-by-model", {"tokens": 220, "tool_errors": 1}),
        ("claude-by-name", {"tokens": 110, "tool_errors": 0}),
        ("codex-by-model", {"tokens": 330}),
        ("codex-by-name", {"tokens": 110}),
    ],
)
def test_a_recorded_session_is_one_call_in_its_arm(catalog, engineer, canary, recording, measures):
    engineer.agent = recording.partition("-")[0]
    engineer.connect("write-notes")
    replay(engineer, recording, canary("canary"))
    assert engineer.version() == "1.1.0"
    assert calls(catalog) == {"1.1.0": 1}
    assert catalog.status("write-notes")["arms"]["canary"]["sessions"] == 1
    assert means(catalog, "canary") == measures
    assert "use alone" in " ".join(catalog.status("write-notes")["notes"])


def test_only_what_follows_a_use_is_measured_and_only_once(catalog, engineer, canary):
    transcript = engineer.home / "transcript.jsonl"
    usage = {"input_tokens": 5, "output_tokens": 2, "cache_read_input_tokens": 3}

    def turn(reply, failures):
        row = {"attributionSkill": "write-notes", "message": {"id": reply, "usage": usage}}
        with transcript.open("a") as rows:
            for each in (
                row,
                row,
                row | {"attributionSkill": "other", "message": {"usage": usage}},
            ):
                rows.write(json.dumps(each) + "\n")
        engineer.hook("PostToolUseFailure", session, tool_use_id="before")
        engineer.use(session)
        for number in range(failures):
            engineer.hook("PostToolUseFailure", session, tool_use_id=f"after-{number}")
        engineer.hook("PostToolUseFailure", session, tool_use_id="stopped", is_interrupt=True)
        engineer.hook("Stop", session, transcript_path=str(transcript))

    engineer.start(session := canary("stable"))
    turn("first", 3)
    engineer.end(session)
    engineer.hook("SessionStart", session, source="resume", transcript_path=str(transcript))
    turn("second", 1)
    assert means(catalog, "stable") == {"tokens": 10, "tool_errors": 2}


def test_what_counts_as_codex_reading_a_skill():
    cases = {
        "cd .agents/skills/write-notes && cat SKILL.md": ["write-notes"],
        "git diff .agents/skills/write-notes/SKILL.md": [],
        "cat skills/write-notes/SKILL.md ~/.agents/skills/notes-2/SKILL.md": ["notes-2"],
    }
    for command, folders in cases.items():
        event = {"hook_event_name": "PostToolUse", "tool_name": "Bash"}
        uses = AGENTS["codex"].find_uses(event | {"tool_input": {"command": command}})
        assert [use.folder for use in uses] == folders


def test_a_users_own_skill_of_the_same_name_is_not_counted(catalog, engineer):
    engineer.connect("write-notes")
    (engineer.home / ".claude/skills/write-notes").mkdir(parents=True)
    engineer.start()
    engineer.use()
    engineer.end()
    assert calls(catalog) == {}


def test_a_locked_skill_reports_its_use_and_is_no_evidence(catalog, engineer, canary):
    engineer.connect("--remove", "write-notes")
    engineer.cli("install", "write-notes", "--dir", ".claude/skills")
    engineer.start(session := canary("stable"))
    engineer.use(session)
    engineer.end(session)
    assert calls(catalog) == {"1.0.0": 1}
    assert catalog.status("write-notes")["arms"]["stable"]["sessions"] == 0


def test_the_manual_lists_every_field_that_leaves_the_machine(engineer, canary, sent):
    replay(engineer, "claude-by-model", canary("canary"))
    engineer.cli("feedback", "write-notes", "bad", "--reason", "Too long")
    text = json.dumps([body for _, body in sent])
    for private in (str(engineer.home), "project", "secret-transcript", "Write the notes", "Exit"):
        assert private not in text
    page = (REPOSITORY / "docs/coding-agents.md").read_text()
    section = page.partition("## What leaves the machine")[2].partition("\n## ")[0]
    fields = set(re.findall(r'"(\w+)":', text))
    assert {"tokens", "reason", "folder"} < fields
    assert fields - {"events", "skills"} <= set(re.findall(r"`(\w+)`", section))


def test_with_reporting_off_skills_are_still_followed(engineer, canary, sent):
    engineer.env["SKILLRAMP_REPORTING"] = "Off"
    replay(engineer, "claude-by-model", canary("canary"))
    engineer.cli("feedback", "write-notes", "bad", exit_code=1)
    assert engineer.version() == "1.1.0"
    assert {path for path, _ in sent} == {"/api/v1/check-in"}
