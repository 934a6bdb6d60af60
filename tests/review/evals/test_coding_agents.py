"""The coding agents, as programs that replay what the real ones printed.

`python -m bench.eval_agents --record` repeats the real runs.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from skillramp.agent.coding_agents import AGENTS
from tests.review.evals.notes import FOLDER, SIGNED
from tests.support.sandbox import SANDBOXES, use_sandbox

EVALS = [SIGNED, {"id": 3, "prompt": "Write the notes", "expectations": ["They end politely"]}]
GOOD = "Breaking changes. Regards"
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


def result(text, cost=0.1):
    row = {"type": "result", "result": text, "usage": {"output_tokens": 5}, "total_cost_usd": cost}
    return f"echo '{json.dumps(row)}'"


def claude(on_base, on_change):
    test = "grep -q Regards .claude/skills/write-notes/SKILL.md"
    return f"#!/bin/sh\nif {test}; then {on_base}; else {on_change}; fi\n"


def test_of_several_results_the_last_is_the_answer(notes, install):
    early = result("A subagent is looking for Breaking changes. Regards")
    install("claude", claude(f"{early}; {result(GOOD)}", f"{early}; {result('Sorry')}"))
    notes.write("Do your best.\n")
    skill = notes.evaluate(agent="claude", exit_code=1)
    assert (skill["base"]["passed"], skill["head"]["passed"]) == (6, 0)


def test_a_change_that_clearly_costs_more_is_worse(notes, install):
    install("claude", claude(result(GOOD, 0.1), result(GOOD, 1.0)))
    notes.write("Think for a long time.\n")
    text = notes.market.cli("eval", exit_code=1).stdout
    assert "base 3/3 at $0.1000 a run, change 3/3 at $1.0000 a run" in text
    assert "a run costs 10.0 times as much: $1.0000, against $0.1000 on the base" in text


@pytest.mark.parametrize(
    ("cost", "measures"),
    [(0.15, {}), (1, {"cost_usd": "ignore"}), (1, {"cost_usd": {"tolerance": 4}})],
)
def test_a_small_or_a_tolerated_rise_is_only_reported(notes, install, cost, measures):
    notes.market.write("rollout/write-notes.yaml", {"measures": measures})
    notes.market.commit()
    install("claude", claude(result(GOOD, 0.25 if cost == 1 else 0.1), result(GOOD, cost)))
    notes.write("Think for a long time.\n")
    skill = notes.evaluate(agent="claude")
    assert (skill["verdict"], skill["cost"]["head"], skill["cost"]["rose"]) == ("same", cost, True)


CODEX_CONFIG = """\
model = "other"
profile = "work"
notify = ["notify-send"]
[profiles.work]
model = "模型-1"
model_provider = "our.proxy"
[model_providers."our.proxy"]
base_url = "http://127.0.0.1:1/v1"
http_headers = {X-Key = "needed-to-reach-it"}
[model_providers.unused]
experimental_bearer_token = "hush-1"
[mcp_servers.db]
command = "db"
env = {PASSWORD = "hush-2"}
"""
OPENCODE_CONFIG = {
    "model": "ours/模型-1",
    "provider": {
        "ours": {"options": {"apiKey": "needed-to-reach-it"}},
        "unused": {"options": {"apiKey": "hush-1"}},
    },
    "mcp": {"db": {"environment": {"PASSWORD": "hush-2"}}},
}


@pytest.mark.parametrize(
    ("agent", "file", "config", "copy"),
    [
        ("codex", "config.toml", CODEX_CONFIG, ".codex"),
        ("opencode", "opencode.json", json.dumps(OPENCODE_CONFIG), ".config/opencode"),
    ],
)
def test_a_run_gets_only_the_users_model_and_a_report_not_its_key(
    notes, install, tmp_path, agent, file, config, copy
):
    (tmp_path / "config").mkdir()
    (tmp_path / "config" / file).write_text(f"\ufeff{config}")
    install(agent, f"#!/bin/sh\ntr '\\n' ' ' < ~/{copy}/{file} >&2; exit 1\n")
    env = {AGENTS[agent].config_variable: str(tmp_path / "config"), "OPENAI_API_KEY": "made-up"}
    said = notes.evaluate("write-notes", "--jobs", 1, agent=agent, exit_code=2, env=env)["reason"]
    assert "模型-1" in said and "[a key]" in said
    assert not any(word in said for word in ("hush", "notify", "needed-to-reach-it"))
