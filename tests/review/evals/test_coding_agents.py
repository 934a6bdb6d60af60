"""The coding agents, as programs that replay what the real ones printed.

`python -m bench.eval_agents --record` repeats the real runs.
"""

import os
import shutil
from pathlib import Path

import pytest

from skillramp.agent.coding_agents import AGENTS
from tests.review.evals.notes import FOLDER, SIGNED
from tests.support.sandbox import SANDBOXES, use_sandbox

EVALS = [SIGNED, {"id": 3, "prompt": "Write the notes", "expectations": ["They end politely"]}]
SKILLS = {name: agent.skills_dir for name, agent in AGENTS.items()}
REPLAY = """\
#!/bin/sh
case "$(cat)" in
  "Grade the work"*"Signed with"*) kind=pass ;;
  "Grade the work"*) kind=fail ;;
  *) grep -q Regards {skills}/write-notes/SKILL.md && kind=signed || kind=unsigned ;;
esac
[ -n "$ANTHROPIC_API_KEY$CODEX_API_KEY$COPILOT_GITHUB_TOKEN" ] || kind=no-key
cat "$0-$kind.jsonl"
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parent / "recorded", tmp_path / "bin")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE_", "CODEX_API", "COPILOT_", "OPEN")):
            monkeypatch.delenv(name)

    def install(agent, script):
        (folder / agent).write_text(script)
        (folder / agent).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("agent", "key", "tokens", "cost"),
    [
        ("claude", "ANTHROPIC_API_KEY", 2640, 0.0144),
        ("codex", "OPENAI_API_KEY", 2640, None),
        ("copilot", "COPILOT_GITHUB_TOKEN", None, None),
        ("opencode", "ANTHROPIC_API_KEY", 2640, 0.0108),
    ],
)
def test_recorded_runs(notes, install, agent, key, tokens, cost):
    install(agent, REPLAY.format(skills=SKILLS[agent]))
    notes.write(evals=EVALS)
    notes.market.commit()
    notes.write("Do your best.\n", EVALS)
    skill = notes.evaluate(agent=agent, exit_code=1, env={key: "made-up"})
    judged = skill["evals"][1]
    assert (judged["base"]["passed"], judged["head"]["passed"]) == (3, 0)
    assert judged["used_skill"] == {"base": 3, "head": 3}
    assert (judged["tokens"], judged["cost_usd"]) == (tokens, cost)
    assert judged["failure"] == "the judge: there is no greeting"
    assert f"{SKILLS[agent]}/write-notes/SKILL.md > OUT" in judged["transcript"]
    assert f"so set {key}" in notes.evaluate("--jobs", 1, agent=agent, exit_code=2)["reason"]


@pytest.mark.parametrize("kind", SANDBOXES[:2])
def test_the_agent_has_only_its_key_and_its_folder(notes, install, tmp_path, monkeypatch, kind):
    use_sandbox(monkeypatch, kind)
    attempts = f"""\
#!/bin/sh
(env; cat {notes.market.root}/{FOLDER}/tests/evals.json; touch "$0.changed" {tmp_path}/left) > OUT
cat "$0-signed.jsonl"
"""
    install("claude", attempts)
    checks = [{"file": "OUT", "contains": text} for text in ("API_KEY=made-up", "REGION=eu")]
    checks += [{"file": "OUT", "not_contains": text} for text in ("hush", "not_contains")]
    notes.write(evals=[{"prompt": "Go", "checks": checks}])
    notes.market.write("review/policy.yaml", {"evals": {"env": ["REGION"]}})
    notes.market.commit()
    env = {"ANTHROPIC_API_KEY": "made-up", "OPENAI_API_KEY": "hush", "DB": "hush", "REGION": "eu"}
    assert notes.evaluate("write-notes", agent=None, env=env)["head"] == {"runs": 3, "passed": 3}
    assert not [*tmp_path.glob("left"), *tmp_path.glob("bin/*.changed")]
