"""The hook as the judge of a plan. bench/real_judge.py does the same with real agents."""

import json
import os
import sys
import time
from pathlib import Path

import pytest

from skillramp.agent.coding_agents import AGENTS, judging, model_judge
from skillramp.core import limits
from skillramp.core.judge import Judgement
from tests.support.engineer import write_instructions
from tests.support.project import REPOSITORY

NAME = "write-notes"
CHECKS = {"checks": [{"contains": "## Breaking"}]}
SAMPLED = {"expectations": ["It is short", "It is polite"], "sample": 1}
# It logs how it was started, uses the skill as an agent with tools would, and gives its reply.
JUDGE = """\
#!/bin/sh
(echo "started $*"; cat; ls -A) >> "$0.log"
for event in PostToolUse Stop; do
  [ -e "$0.hooks" ] && sed "s/EVENT/$event/" "$0.hooks" | {python} -m skillramp hook claude
done
while [ -e "$0.hold" ]; do sleep 0.02; done
cat "$0.reply"
"""


@pytest.fixture
def plan(catalog, engineer, canary):
    def set_judge(judge, name=NAME):
        catalog.market.write(f"rollout/{name}.yaml", {"judge": judge, "margin": 0.001})
        catalog.publish()

    return set_judge


class FakeJudge:
    def __init__(self, folder):
        self.program = folder / "claude"
        folder.mkdir()
        self.program.write_text(JUDGE.format(python=sys.executable))
        self.program.chmod(0o755)
        self.file("log").touch()
        self.replies("PASS")

    def file(self, suffix):
        return self.program.with_suffix(f".{suffix}")

    def replies(self, text, **fields):
        self.file("reply").write_text(
            json.dumps({"type": "result", "result": text, "usage": {}} | fields)
        )

    @property
    def runs(self):
        return self.file("log").read_text().count("started -p")


@pytest.fixture
def judge(tmp_path, engineer):
    engineer.env["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return FakeJudge(tmp_path / "bin")


@pytest.fixture
def at_once(monkeypatch):
    """Runs the model's judge inside the hook, which spares a process and the wait for it."""

    def run(_, tasks):
        for task in json.loads(json.dumps(tasks)):
            model_judge.run_task(task)

    monkeypatch.setattr(judging, "start_model_judge", run)


def turn(engineer, answer="## Breaking", session="s1", names=(NAME,), prompt="Go on", **fields):
    engineer.hook("UserPromptSubmit", session, prompt=prompt)
    for name in names:
        engineer.use(session, name)
    engineer.hook("Stop", session, last_assistant_message=answer, **fields)


def results(catalog, name=NAME):
    """Returns how many sessions were judged, how many were wrong, and what was left out."""
    status = catalog.status(name)
    judged = sum(arm["sessions"] for arm in status["measures"]["correct"].values())
    wrong = sum(arm["bad"]["measure:correct"] for arm in status["arms"].values())
    return judged, wrong, status["left_out"]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_both_arms_face_the_plans_checks(catalog, engineer, canary, plan, agent):
    engineer.agent = agent
    engineer.connect(NAME)
    plan(CHECKS)
    for arm, answer in (("stable", "## Breaking\r\nNone"), ("canary", "Fine")):
        turn(engineer, answer, session := canary(arm))
        turn(engineer, "A turn that used no skill", session, names=())
        engineer.end(session)
    assert catalog.status(NAME)["measures"]["correct"] == {
        "stable": {"sessions": 1, "mean": 1},
        "canary": {"sessions": 1, "mean": 0},
    }


def test_each_skill_of_a_turn_has_its_own_judge(catalog, engineer, plan):
    for version in ("1.0.0", "1.1.0"):
        write_instructions(catalog.market, "send-mail", version)
        plan({"checks": [{"file": "out/mail.txt", "matches": "^Dear"}]}, "send-mail")
    plan(CHECKS)
    engineer.connect("send-mail")
    engineer.repository.write("out/mail.txt", "\ufeffDear all\r\n")
    turn(engineer, "Sent", names=(NAME, "send-mail"), cwd=str(engineer.root / "out"))
    assert (results(catalog), results(catalog, "send-mail")) == ((1, 1, {}), (1, 0, {}))


def test_a_skill_of_the_users_own_is_checked_in_the_project_and_never_at_home(
    catalog, engineer, plan
):
    plan({"checks": [{"file": "NOTES.md"}]})
    engineer.connect("--remove")
    engineer.connect(NAME, "--global")
    for session, folder in (("s1", engineer.root), ("s2", engineer.home)):
        (folder / "NOTES.md").touch()
        turn(engineer, session=session, cwd=str(folder))
        engineer.end(session)
    assert results(catalog) == (1, 0, {"judge_no_project": 1})


def test_an_interrupted_turn_is_not_judged_by_the_next_ones_answer(catalog, engineer, plan):
    plan(CHECKS)
    engineer.prompt()
    engineer.use()
    turn(engineer, "It is raining", names=())
    assert results(catalog) == (0, 0, {})


def test_the_answer_is_the_one_after_the_subagents(catalog, engineer, plan):
    plan(CHECKS)
    turn(engineer, "Started it", background_tasks=[{"type": "subagent", "status": "running"}])
    woken = "<task-notification>\n<status>completed</status>"
    turn(
        engineer, names=(), prompt=woken, background_tasks=[{"type": "shell", "status": "running"}]
    )
    assert results(catalog) == (1, 0, {})


def test_an_answer_that_cannot_be_judged_is_counted(catalog, engineer, plan, monkeypatch):
    monkeypatch.setattr(limits, "CHECKS_S", 0.05)
    plan({"checks": [{"matches": "^(a|aa)+$"}]})
    turn(engineer, None)
    turn(engineer, "a" * 80 + "b")
    assert results(catalog) == (0, 0, {"judge_no_answer": 1, "judge_slow_pattern": 1})


def test_copilots_answer_is_in_its_transcript(tmp_path):
    def answer(*rows):
        lines = (json.dumps({"type": kind, "data": data}) for kind, data in rows)
        (file := tmp_path / "events.jsonl").write_text("\n".join(lines))
        event = AGENTS["copilot"].read_event({"sessionId": "s", "transcriptPath": str(file)})
        return AGENTS["copilot"].answer(event)

    said, asked = ("assistant.message", {"content": "说明"}), ("user.message", {"content": "Go"})
    of_subagent = ("assistant.message", {"content": "Found", "parentToolCallId": "1"})
    assert answer(asked, said, of_subagent, ("assistant.turn_end", {})) == "说明"
    assert answer(said, asked) is None


def test_copilots_hook_waits_for_the_rows_of_its_turn(tmp_path, monkeypatch):
    def write(text, timestamp):
        row = {"type": "assistant.message", "data": {"content": text}, "timestamp": timestamp}
        file.write_text(json.dumps(row))

    copilot, file = AGENTS["copilot"], tmp_path / "events.jsonl"
    event = copilot.read_event({"transcriptPath": str(file), "timestamp": int(time.time() * 1000)})
    write("An earlier turn's", "2001-01-01T00:00:00.000Z")
    monkeypatch.setattr(time, "sleep", lambda _: write("This turn's", event.tool_call))
    copilot.await_transcript(event)
    assert copilot.answer(event) == "This turn's"


@pytest.mark.parametrize(
    ("agent", "given", "row", "options"),
    [
        (
            "codex",
            {"model": "m"},
            {"payload": {"model_provider": "ollama"}},
            ["-c", 'model_provider="ollama"', "--model=m"],
        ),
        (
            "opencode",
            {"hook_event_name": "session.idle", "model": "ollama/m"},
            {},
            ["--model=ollama/m"],
        ),
        ("copilot", {}, {"data": {"usage": {"model": "m", "isByok": False}}}, ["--model=m"]),
        ("copilot", {}, {"data": {"usage": {"model": "m", "isByok": True}}}, None),
    ],
)
def test_an_answer_goes_to_no_other_provider_than_gave_it(tmp_path, agent, given, row, options):
    (file := tmp_path / "transcript").write_text(json.dumps(row))
    event = AGENTS[agent].read_event(
        {"hook_event_name": "Stop", "transcript_path": str(file)} | given
    )
    assert AGENTS[agent].same_model(event) == options


def test_expectations_need_consent_which_can_be_taken_back(catalog, engineer, plan, judge, at_once):
    plan(SAMPLED)
    engineer.repository.commit()
    turn(engineer, session="s1")
    assert "20 runs a day" in engineer.connect("--judge").stdout
    assert engineer.repository.git("status", "--porcelain") == ""
    turn(engineer, session="s2")
    engineer.connect("--remove", "--judge")
    turn(engineer, session="s3")
    assert (judge.runs, results(catalog)) == (1, (1, 0, {"judge_not_allowed": 2}))


def test_a_sampled_session_is_graded_once_within_the_daily_limit(
    catalog, engineer, plan, judge, at_once, monkeypatch
):
    monkeypatch.setattr(limits, "JUDGE_RUNS_A_DAY", 2)
    plan(CHECKS | SAMPLED)
    engineer.connect("--judge")
    judge.replies("1. met\n2. not met\nFAIL: it is rude")
    for session, answer in (
        ("s0", "It misses the check"),
        *((f"s{n}", "## Breaking") for n in (1, 2, 3)),
    ):
        turn(engineer, answer, session)
        turn(engineer, session=session)
        engineer.end(session)
    assert (judge.runs, results(catalog)) == (2, (4, 3, {"judge_daily_limit": 1}))
    plan(CHECKS | SAMPLED | {"sample": 0})
    (engineer.cache / "judge-runs").write_text("2001-01-01\n" * 2)
    turn(engineer, session="s4")
    assert judge.runs == 2
    plan(CHECKS | SAMPLED)
    turn(engineer, session="s4")
    assert judge.runs == 3


@pytest.mark.parametrize("fault", ["unclear", "error", "missing", "slow"])
def test_a_judge_that_fails_reports_no_result(
    catalog, engineer, plan, judge, at_once, monkeypatch, fault
):
    plan(SAMPLED)
    engineer.connect("--judge")
    judge.replies("PASS or FAIL?" if fault == "unclear" else "PASS", is_error=fault == "error")
    if fault == "missing":
        engineer.env["PATH"] = str(engineer.home)
    if fault == "slow":
        monkeypatch.setattr(limits, "JUDGE_S", 0.1)
        judge.file("hold").touch()
    turn(engineer)
    assert results(catalog) == (0, 0, {"judge_failed": 1})
    assert "claude failed as a judge" in (engineer.cache / model_judge.FAILURE_LOG).read_text()


def test_the_judge_runs_after_the_turn_and_no_text_reaches_the_catalog(
    catalog, engineer, canary, plan, judge, caplog, capfd
):
    caplog.set_level("DEBUG")
    catalog.market.write("catalog/catalog.yaml", {"teams": {"commerce": {}}, "capture": "payloads"})
    plan(CHECKS | SAMPLED)
    engineer.connect("--judge")
    use = {"hook_event_name": "EVENT", "session_id": "of-judge", "cwd": str(engineer.root)}
    judge.file("hooks").write_text(
        json.dumps(use | {"tool_name": "Skill", "tool_input": {"skill": NAME}})
    )
    judge.replies("1. met\n2. not met\nFAIL: it says planted-in-reply")
    judge.file("hold").touch()
    try:
        turn(
            engineer, "## Breaking planted-in-answer", canary("canary"), prompt="planted-in-prompt"
        )
        assert results(catalog) == (1, 0, {})
    finally:
        judge.file("hold").unlink()
    deadline = time.monotonic() + 120
    while results(catalog) == (1, 0, {}) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert (judge.runs, results(catalog)) == (1, (1, 1, {}))
    assert catalog.get("/api/v1/report", "operator").json["rows"][0]["calls"] == 1

    asked = judge.file("log").read_text()
    assert "planted-in-answer" in asked and "planted-in-prompt" in asked
    assert "--tools \n" in asked
    assert "1.1.0" not in asked and "canary" not in asked and ".claude" not in asked
    database = Path(catalog.url.removeprefix("sqlite:///"))
    stored = b"".join(file.read_bytes() for file in database.parent.glob(f"{database.name}*"))
    assert b'"failed":["It is polite"]' in stored
    assert b"planted" not in stored and "planted" not in caplog.text + "".join(capfd.readouterr())


def test_the_manual_lists_the_fields_of_a_judges_report():
    page = (REPOSITORY / "docs/coding-agents.md").read_text()
    section = page.partition("## What leaves the machine")[2]
    assert all(f"`{name}`" in section for name in Judgement.__annotations__)
