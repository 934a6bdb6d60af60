"""folders-0.3.json is a project as release 0.3.0 left it, in the middle of a turn.

Its list names a catalog, its marker has an inode, and its hook state is in format 2. `guide` is
followed and was just used, and then a tool failed.
"""

import json
import time

import pytest

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.state import state_folder
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.agent.folders.project import Project
from tests.formats.test_folders_0_2 import FORMATS, stored  # noqa: F401
from tests.support.engineer import Engineer, yank


def test_a_turn_ends_and_a_yank_arrives(stored, listen, tmp_path, monkeypatch):  # noqa: F811
    env = {"SKILLRAMP_URL": listen(stored.app), "SKILLRAMP_TOKEN": stored.secrets["agent"]}
    engineer = Engineer(tmp_path, env)
    text = (FORMATS / "folders-0.3.json").read_text()
    sample = json.loads(text.replace("PROJECT", str(engineer.root)))
    for path, content in sample["project"].items():
        engineer.repository.write(path, content.encode())
    monkeypatch.setenv("SKILLRAMP_CACHE", str(engineer.cache))
    (folder := state_folder(Workspace(AGENTS["claude"], Project(engineer.root)))).mkdir(
        parents=True
    )
    (folder / "state.json").write_text(json.dumps(sample["hook_state"]))
    monkeypatch.setattr(time, "time", lambda: sample["hook_state"]["events"][0]["at"] + 60)

    assert engineer.hook("Stop", "before") == engineer.hook("UserPromptSubmit", "before") == {}
    rows = stored.get("/api/v1/report", "operator").json["rows"]
    assert [row["calls"] for row in rows if row["skill"] == "guide"] == [1]
    yank(stored, "0.1.0", "guide")
    assert "guide 0.1.0 is yanked" in engineer.prompt("before")
    assert not engineer.folder("guide").exists()


@pytest.mark.parametrize("edit", [b"", b"Mine.\n"])
def test_a_start_gives_the_authors_bytes_unless_they_were_edited(stored, listen, tmp_path, edit):  # noqa: F811
    env = {"SKILLRAMP_URL": listen(stored.app), "SKILLRAMP_TOKEN": stored.secrets["agent"]}
    engineer = Engineer(tmp_path, env)
    for path, content in json.loads((FORMATS / "folders-0.3.json").read_text())["project"].items():
        engineer.repository.write(path, content.encode())
    engineer.repository.write(".claude/skillramp.json", '{"follow": ["guide"]}')
    file = engineer.folder("guide") / "SKILL.md"
    file.write_bytes(before := file.read_bytes() + edit)
    assert ("local edits" in engineer.start()) == bool(edit)
    written = (FORMATS / "2/market/skills/text/guide/SKILL.md").read_bytes()
    assert before != written and file.read_bytes() == (before if edit else written)
