"""What the hook reports. The recorded input is from real agents: see bench/real_agents.py."""

import itertools
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from werkzeug import Request, Response

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.agent import Use
from skillramp.agent.coding_agents.shell import skill_files_read
from skillramp.agent.coding_agents.state import Answer
from skillramp.agent.folders.follow import Standing
from skillramp.core.protocol.coding_agents import (
    CheckIn,
    CheckInResult,
    FolderContents,
    SkillStanding,
)
from skillramp.core.protocol.events import EventBatch
from tests.support.engineer import calls, write_instructions, write_set, yank
from tests.support.project import REPOSITORY

RECORDED = Path(__file__).parent / "recorded"


def replay(engineer, name, session):
    """Returns all that the hooks printed."""
    transcript = engineer.home / "secret-transcript.jsonl"
    places = {"PROJECT": engineer.root, "HOME": engineer.home, "TRANSCRIPT": transcript}
    text = (RECORDED / f"{name}.json").read_text()
    recording = json.loads(re.sub("|".join(places), lambda word: str(places[word[0]]), text))
    transcript.write_text("".join(json.dumps(row) + "\n" for row in recording["transcript"]))
    (engineer.root / "src").mkdir(exist_ok=True)
    env = {"COPILOT_PROJECT_DIR": str(engineer.root)} if name.startswith("copilot") else {}
    printed = []
    for event in recording["events"]:
        given = event["input"]
        given["sessionId" if "sessionId" in given else "session_id"] = session
        printed.append(engineer.pass_on(event["hook"], given, **env))
    return json.dumps(printed)


def means(catalog, arm):
    measures = catalog.status("write-notes")["measures"]
    return {name: arms[arm]["mean"] for name, arms in measures.items()}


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


# The model's replies have 110 tokens each. By model, it loads the skill, fails a command, reads the
# skill's file and answers. Otherwise it only reads the file or is given it, and answers.
COPILOT = {"first": [110, 0], "by-model": [330, 1], "by-reading": [110, 0]}
MEASURED = {
    "claude": {
        "first": [110, 0],
        "by-model": [330, 1],
        "by-reading": [110, 0],
        "by-name": [110, 0],
    },
    "codex": {"first": [220], "by-model": [440], "by-reading": [220], "by-name": [110]},
    "opencode": {
        "first": [220, 0.0009, 0],
        "by-model": [440, 0.0018, 1],
        "by-reading": [220, 0.0009, 0],
        "by-name": [110, 0.00045, 0],
    },
    **dict.fromkeys(("copilot", "copilot-as-claude", "copilot-and-claude"), COPILOT),
}
CONNECTED = {"copilot-as-claude": ["claude"], "copilot-and-claude": ["claude", "copilot"]}


@pytest.mark.parametrize("case", MEASURED)
def test_recorded_sessions_get_a_set_count_once_and_hear_a_yank(catalog, engineer, sent, case):
    write_set(catalog.market)
    catalog.publish()
    for engineer.agent in CONNECTED.get(case, [case]):
        engineer.connect("@team")
    write_instructions(catalog.market, version="1.1.0")
    write_set(catalog.market, "write-notes")
    catalog.publish()
    versions, ids = [], (f"session-{number}" for number in itertools.count())
    for (name, expected), version in zip(
        MEASURED[case].items(), ["1.1.0", "1.0.0"] * 2, strict=False
    ):
        sent.clear()
        session = next(
            i for i in ids if catalog.resolve(i, "write-notes")["active_version"] == version
        )
        printed = replay(engineer, f"{case}-{name}", session)
        is_introduced = "- write-notes: Use when the user asks" in printed
        assert is_introduced == (name == "first" and case != "claude")
        versions.append(version)
        assert engineer.version() == version
        call, measure = (event for _, body in sent for event in body.get("events", ()))
        assert (call["type"], call["session"], call["version"]) == ("call", session, version)
        assert list(measure["values"].values()) == expected, name
    arms = catalog.status("write-notes")["arms"]
    counts = [versions.count(each) for each in ("1.0.0", "1.1.0")]
    assert [arms["stable"]["sessions"], arms["canary"]["sessions"]] == counts
    assert "use alone" in " ".join(catalog.status("write-notes")["notes"])
    for version in ("1.1.0", "1.0.0"):
        yank(catalog, version)
    printed = replay(engineer, f"{case}-resumed", session)
    assert "write-notes was withdrawn" in printed and "is yanked: It leaks" in printed
    assert not list(engineer.root.rglob("SKILL.md"))


def test_codex_gets_the_text_of_a_named_skill_that_it_has_not_listed(catalog, engineer):
    write_instructions(catalog.market, "deploy", front="disable-model-invocation: true\n")
    catalog.publish()
    engineer.agent = "codex"
    engineer.connect("write-notes", "deploy")
    shutil.rmtree(engineer.folder().parent)
    printed = replay(engineer, "codex-by-name", "first")
    assert "Text of 1.0.0" in printed and "deploy" not in printed
    assert "Text of" not in replay(engineer, "codex-by-name", "second")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_cached_token_weighs_a_tenth(agent):
    usage = {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 1000}
    rows = {
        "claude": {"attributionSkill": "a", "message": {"usage": usage}},
        "codex": {
            "payload": {
                "type": "token_count",
                "info": {
                    "last_token_usage": usage | {"input_tokens": 1100, "cached_input_tokens": 1000}
                },
            }
        },
        "copilot": {
            "type": "session.usage_record",
            "data": {"usage": {"inputTokens": 1100, "outputTokens": 10, "cacheReadTokens": 1000}},
        },
        "opencode": {"tokens": {"input": 100, "output": 10, "cache": {"read": 1000}}},
    }
    event = SimpleNamespace(given={"replies": [rows[agent]]})
    lines = [json.dumps(rows[agent]).encode()]
    assert AGENTS[agent].measure(event, lines, Use("a", ""))["tokens"] == 210


def test_a_turn_is_measured_once_also_if_it_took_nothing(engineer, canary, sent):
    (transcript := engineer.home / "transcript.jsonl").write_text("{}\n")
    engineer.start()
    engineer.use()
    for event in ("Stop", "Stop", "SessionEnd"):
        engineer.hook(event, transcript_path=str(transcript))
    events = [event for _, body in sent for event in body.get("events", ())]
    assert [each.get("values") for each in events] == [None, {"tokens": 0, "tool_errors": 0}]


def test_what_the_hook_writes_and_reads_is_the_protocol(engineer, canary, sent):
    replay(engineer, "claude-by-model", canary("canary"))
    types = {"check-in": CheckIn, "installations": FolderContents, "events": EventBatch}
    for path, body in sent:
        decoded = msgspec.to_builtins(msgspec.convert(body, types[path.rpartition("/")[2]]))
        assert set(re.findall(r'"(\w+)":', json.dumps(body))) <= set(
            re.findall(r'"(\w+)":', json.dumps(decoded))
        )
    assert Answer.__annotations__.keys() <= set(CheckInResult.__struct_fields__)
    assert Standing.__annotations__.keys() <= set(SkillStanding.__struct_fields__)


def test_only_what_follows_a_use_is_measured_and_only_once(catalog, engineer, canary):
    transcript = engineer.home / "transcript.jsonl"
    usage = {"input_tokens": 5, "output_tokens": 2, "cache_read_input_tokens": 30}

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
    assert means(catalog, "stable") == {"tokens": 20, "tool_errors": 4}


def test_which_shell_commands_read_a_skill(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "ab":
        (tmp_path / "skills" / name).mkdir(parents=True)
        (tmp_path / "skills" / name / "SKILL.md").touch()
    cases = {
        "cd skills/a && cat SKILL.md": "a",
        "cd skills && cat a/SKILL.md": "a",
        "cd skills\ncd b; sed -n '1,200p' ./SKILL.md 2>/dev/null | head": "b",
        "cat skills/*/SKILL.md": "ab",
        "cat skills/a/*.md": "a",
        "cat skills/{a,b}/SKILL.md": "ab",
        'for f in skills/*/SKILL.md; do cat "$f"; done': "ab",
        "bash -lc 'head -50 ~/skills/b/SKILL.md'": "b",
        "D=$HOME/skills/a; nl < ${D}/SKILL.md": "a",
        "# It's here\ngrep -n '' skills/a/SKILL.md": "a",
        "cd already/there && cat skills/a/SKILL.md": "a",
        "sed -i s/x/y/ skills/a/SKILL.md": "",
        "sed -Ei.bak s/x/y/ skills/a/SKILL.md": "",
        "cat notes > skills/a/SKILL.md": "",
        "cat skills/a/SKILL.md > copy": "",
        "cat <<EOF >notes\ncat skills/a/SKILL.md\nEOF\ncat skills/b/SKILL.md": "b",
        "cat notes && git diff skills/a/SKILL.md": "",
        "echo cat skills/a/SKILL.md": "",
        "rg word skills/*/SKILL.md": "",
        "grep -l word skills/a/SKILL.md": "",
        "cat skills/c/SKILL.md": "",
        "cat 'skills/a/SKILL.md": "",
    }
    found = {c: "".join(f.parent.name for f in skill_files_read(c, str(tmp_path))) for c in cases}
    assert found == cases


def test_reading_another_file_of_the_same_name_is_no_use(catalog, engineer):
    engineer.connect("write-notes")
    source = engineer.repository.write("skills/write-notes/SKILL.md", "Being written")
    engineer.hook("PostToolUse", tool_name="Read", tool_input={"file_path": str(source)})
    engineer.end()
    assert calls(catalog) == {}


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


@pytest.mark.parametrize("route", ["events", "installations"])
def test_a_hook_that_is_told_to_wait_loses_nothing(catalog, engineer, monkeypatch, route):
    def busy(environ, start):
        is_refused = environ["PATH_INFO"].endswith(route)
        return (Response("", 429, {"Retry-After": "60"}) if is_refused else app)(environ, start)

    app = catalog.app.wsgi_app
    engineer.connect("write-notes")
    with monkeypatch.context() as patch:
        patch.setattr(catalog.app, "wsgi_app", busy)
        for session in "ab":
            engineer.start(session)
            engineer.use(session)
            engineer.end(session)
    assert calls(catalog) == {}
    engineer.start("c")
    engineer.end("c")
    assert calls(catalog) == {"1.0.0": 2}
