"""lock-2/ holds a marketplace, and its lock as format 2 and as the first release wrote it.

folder-format-3.json is a project with that marketplace's two skills locked in format 3, and with
`guide` followed too.
"""

import json
import shutil
from pathlib import Path

import pytest

from skillramp.agent.folders.folder import Folder
from skillramp.core.skill.agent_skill import format_2_files
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.worktree import read_package
from tests.support.project import tree

SAMPLE = Path(__file__).parent / "lock-2"
FORMAT_3 = json.loads((SAMPLE.parent / "folder-format-3.json").read_bytes())
LOCKED = {path: text for path, text in FORMAT_3.items() if not path.startswith(".claude/")}


@pytest.fixture
def synced(market):
    shutil.copytree(SAMPLE / "market", market.root, dirs_exist_ok=True)
    market.commit()
    market.cli("sync")
    return market


def project(market):
    """Returns the lock and the locked files, as text."""
    files = {f".agents/{path}": raw for path, raw in tree(market.root / ".agents").items() if raw}
    files["skillramp.lock"] = (market.root / "skillramp.lock").read_bytes()
    return {path: raw.decode() for path, raw in files.items()}


@pytest.fixture
def format_2(synced):
    """The sample's lock, and the folders whose digests it holds."""
    lock = synced.write("skillramp.lock", (SAMPLE / "skillramp.lock").read_bytes())
    for name, entry in json.loads(lock.read_bytes())["skills"].items():
        folder = synced.root / ".agents/skills" / name
        write_files(folder, format_2_files(read_package(synced.root, f"skills/ops/{name}")))
        assert Folder(folder).has_digest(entry["folder_digest"])
    return synced


@pytest.mark.parametrize("lock", ["format-1.lock", "skillramp.lock"])
def test_an_earlier_lock_is_migrated_once(synced, lock):
    synced.write("skillramp.lock", (SAMPLE / lock).read_bytes())
    assert synced.cli("install").stderr.splitlines() == [
        "warning: skillramp.lock was migrated to format 3.",
        "warning: 2 of the locked skills moved to folder format 3, which keeps an author's "
        "SKILL.md as it was written.",
    ]
    assert project(synced) == LOCKED
    assert synced.cli("install").stderr == ""


@pytest.mark.parametrize("is_lock_pulled", [False, True])
def test_folders_of_format_2_are_not_edited(format_2, is_lock_pulled):
    if is_lock_pulled:
        format_2.write("skillramp.lock", LOCKED["skillramp.lock"])
    assert format_2.cli("install", "--check").stdout.count(" installed") == 2
    assert "edits" not in format_2.cli("install").stderr
    assert project(format_2) == LOCKED


def test_an_edit_to_a_folder_of_format_2_is_kept(format_2):
    edited = format_2.write(".agents/skills/guide/SKILL.md", "Mine.\n")
    assert "local edits (SKILL.md is changed)" in format_2.cli("install", exit_code=1).stderr
    assert edited.read_text() == "Mine.\n"


def test_folders_of_format_3_open_unchanged(synced):
    for path, text in FORMAT_3.items():
        synced.write(path, text)
    result = synced.cli("install")
    assert (result.stdout.count("unchanged"), result.stderr, project(synced)) == (2, "", LOCKED)
    followed = Folder(synced.root / ".claude/skills/guide")
    assert (followed.version(), any(followed.edits_since_placed())) == ("1.0.0", False)
    assert followed.marker.folder_format == 3
