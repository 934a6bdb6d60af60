"""lock-2/ holds a marketplace, and its lock as format 2 and as the first release wrote it."""

import shutil
from pathlib import Path

import pytest
import yaml

SAMPLE = Path(__file__).parent / "lock-2"


@pytest.fixture
def synced(market):
    shutil.copytree(SAMPLE / "market", market.root, dirs_exist_ok=True)
    market.commit()
    market.cli("sync")
    return market


def front_matter(market):
    text = (market.root / ".agents/skills/deploy/SKILL.md").read_text()
    return yaml.safe_load(text.split("---\n")[1])


def test_a_lock_of_format_2_restores_its_bytes(synced):
    lock = synced.write("skillramp.lock", (SAMPLE / "skillramp.lock").read_bytes())
    assert synced.cli("install").stderr == ""
    assert synced.cli("install", "--list").stdout.count(" installed") == 2
    assert front_matter(synced)["disable-model-invocation"] is True
    assert lock.read_bytes() == (SAMPLE / "skillramp.lock").read_bytes()


def test_a_lock_of_format_1_is_migrated_once(synced):
    lock = synced.write("skillramp.lock", (SAMPLE / "format-1.lock").read_bytes())
    assert synced.cli("install").stderr.splitlines() == [
        "warning: deploy 1.0.0 is now locked in folder format 2, which keeps its author's keys "
        "in place.",
        "warning: skillramp.lock was migrated to format 2.",
    ]
    assert front_matter(synced)["disable-model-invocation"] is True
    assert lock.read_bytes() == (SAMPLE / "skillramp.lock").read_bytes()
    assert synced.cli("install").stderr == ""
