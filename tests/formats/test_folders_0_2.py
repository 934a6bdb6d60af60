"""folders-0.2.json is a project as release 0.2.0 left it, in the middle of a session.

`guide` is followed, and was just used. The three locked skills are in folder format 1: `deploy`
with its author's keys under `metadata`, and `old_spelling` with a manifest that lacks `read_only`.
"""

import json
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.state import state_folder
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.agent.folders.project import Project
from tests.support.catalog import Catalog
from tests.support.engineer import Engineer, yank
from tests.support.project import tree

FORMATS = Path(__file__).parent
SAMPLE = json.loads((FORMATS / "folders-0.2.json").read_bytes())
IN_PLACE = "\ndisable-model-invocation: true\n"


@pytest.fixture
def stored(market, tmp_path):
    """The catalog of the sample `2`, with `deploy` added."""
    shutil.copytree(FORMATS / "2/market", market.root, dirs_exist_ok=True)
    shutil.copytree(FORMATS / "lock-2/market/skills/ops/deploy", market.root / "skills/ops/deploy")
    catalog = Catalog(market, f"sqlite:///{shutil.copy(FORMATS / '2/catalog.db', tmp_path)}")
    recorded = json.loads((FORMATS / "2/recorded.json").read_bytes())
    catalog.secrets, catalog.clock.now = recorded["tokens"], recorded["now"]
    with closing(catalog.store):
        catalog.publish()
        yield catalog


@pytest.fixture
def engineer(stored, listen, tmp_path):
    env = {"SKILLRAMP_URL": listen(stored.app), "SKILLRAMP_TOKEN": stored.secrets["agent"]}
    engineer = Engineer(tmp_path, env)
    for path, text in SAMPLE["project"].items():
        engineer.repository.write(path, text.encode())
    return engineer


def read(engineer, path):
    return (engineer.root / ".agents/skills" / path).read_text()


def changed(before, engineer):
    return {path for path, content in tree(engineer.root).items() if before.get(path) != content}


def test_locked_folders_are_not_edited_and_are_migrated_once(engineer):
    before = tree(engineer.root)
    for option in ("--list", "--check"):
        assert engineer.cli("install", option).stdout.count(" installed") == 3
    assert tree(engineer.root) == before
    assert "skillramp.lock was migrated to format 3" in engineer.cli("install").stderr
    assert IN_PLACE in read(engineer, "deploy/SKILL.md")
    assert "read_only: true" in read(engineer, "old-spelling/skill.yaml")
    migrated, again = tree(engineer.root), engineer.cli("install")
    assert (again.stdout.count("unchanged"), again.stderr) == (3, "")
    assert tree(engineer.root) == migrated


def test_they_are_not_edited_after_a_pull_of_the_migrated_lock(engineer):
    engineer.cli("install")
    migrated = tree(engineer.root)
    for path, text in SAMPLE["project"].items():
        if path != "skillramp.lock":
            engineer.repository.write(path, text.encode())
    shutil.rmtree(engineer.cache)
    assert engineer.cli("install", "--check").stdout.count(" installed") == 3
    assert engineer.cli("install").stderr == ""
    assert tree(engineer.root) == migrated


def test_an_entry_waits_for_its_migration_while_another_is_removed(engineer):
    engineer.cli("install", "--remove", "old_spelling")
    assert engineer.cli("install", "--list").stdout.count(" installed") == 2
    assert "1 of the locked skills moved to folder format 3" in engineer.cli("install").stderr
    assert IN_PLACE in read(engineer, "deploy/SKILL.md")


def test_the_migration_keeps_a_users_files_and_edits(engineer):
    engineer.repository.write(".agents/skills/deploy/notes.txt", "Mine")
    engineer.repository.write(".agents/skills/old-spelling/main.py", "Mine")
    said = engineer.cli("install", exit_code=1).stderr
    assert "old-spelling has local edits (main.py is changed)" in said
    assert IN_PLACE in read(engineer, "deploy/SKILL.md")
    assert read(engineer, "deploy/notes.txt") == read(engineer, "old-spelling/main.py") == "Mine"


def test_a_session_goes_on_and_its_use_is_reported(stored, engineer, monkeypatch):
    text = json.dumps(SAMPLE["hook_state"]).replace("PROJECT", str(engineer.root))
    saved, before = json.loads(text), tree(engineer.root)
    monkeypatch.setenv("SKILLRAMP_CACHE", str(engineer.cache))
    folder = state_folder(Workspace(AGENTS["claude"], Project(engineer.root)))
    folder.mkdir(parents=True)
    saved["direct_url"] = engineer.env["SKILLRAMP_URL"]
    (folder / "state.json").write_text(json.dumps(saved))
    monkeypatch.setattr(time, "time", lambda: saved["shared_since"] + 60)
    assert engineer.hook("UserPromptSubmit", "before") == {}
    engineer.use("before", "guide")
    engineer.end("before")
    guide = (".skillramp-followed.json", ".skillramp-version", "SKILL.md")
    assert changed(before, engineer) == {f".claude/skills/guide/{name}" for name in guide}
    migrated = tree(engineer.root)
    engineer.connect()
    assert changed(migrated, engineer) == {".claude/settings.json", ".claude/skillramp.json"}
    hooks = json.loads((engineer.root / ".claude/settings.json").read_bytes())["hooks"]
    assert [group["matcher"] for group in hooks["PostToolUse"]] == ["Skill|skill|Read|Bash"]
    rows = stored.get("/api/v1/report", "operator").json["rows"]
    assert [row["calls"] for row in rows if row["skill"] == "guide"] == [2]
    [held] = stored.get("/api/v1/installations?skill=guide", "operator").json["installed"]
    assert (held["followed"], held["edited"]) == (True, False)
    yank(stored, "0.1.0", "guide")
    assert "guide 0.1.0 is yanked" in engineer.start("after")
    assert not engineer.folder("guide").exists()
