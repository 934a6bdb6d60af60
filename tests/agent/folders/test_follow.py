"""Which version a session's folder holds."""

import json
import shutil
import time

import pytest

from skillramp.agent.coding_agents import state
from skillramp.agent.folders.folder import MARKER_FILE
from tests.support.engineer import write_instructions, yank


def test_each_session_gets_its_assigned_version_and_git_stays_clean(engineer, canary):
    engineer.repository.commit()
    for arm, version in [("canary", "1.1.0"), ("stable", "1.0.0"), ("canary", "1.1.0")]:
        output = engineer.hook("SessionStart", session := canary(arm), source="startup")
        assert output == {
            "hookSpecificOutput": {"hookEventName": "SessionStart", "reloadSkills": True}
        }
        assert engineer.version() == version
        assert engineer.repository.git("status", "--porcelain") == ""
        engineer.end(session)
    assert "write-notes/" not in engineer.repository.git("ls-files")


def test_overlapping_sessions_share_a_version_and_count_once(catalog, engineer, canary):
    first, second, third = canary("canary"), canary("stable"), canary("stable")
    for session in (first, second):
        engineer.start(session)
        engineer.use(session)
    engineer.end(first)
    engineer.prompt(second)
    assert engineer.version() == "1.1.0"
    engineer.end(second)
    arms = catalog.status("write-notes")["arms"]
    assert (arms["canary"]["sessions"], arms["stable"]["sessions"]) == (1, 0)
    engineer.start(third)
    assert engineer.version() == "1.0.0"


def test_a_session_that_never_ended_stops_holding_the_folder(engineer, canary, monkeypatch):
    engineer.start(session := canary("canary"))
    engineer.use(session)
    later = time.time() + state.IDLE_S + 1
    monkeypatch.setattr(time, "time", lambda: later)
    engineer.start(canary("stable"))
    assert engineer.version() == "1.0.0"


def test_a_session_that_stays_open_does_not_swallow_the_others(catalog, engineer, canary):
    engineer.connect("--remove")
    engineer.connect("write-notes", "--global")
    engineer.start(canary("stable"))
    for number, arm in enumerate(["canary", "stable", "canary", "canary"]):
        (engineer.home / str(number)).mkdir()
        engineer.root = engineer.home / str(number)
        engineer.start(session := canary(arm))
        engineer.use(session)
        engineer.end(session)
    arms = catalog.status("write-notes")["arms"]
    assert (arms["canary"]["sessions"], arms["stable"]["sessions"]) == (3, 1)


def test_sessions_take_turns_and_each_keeps_its_version(catalog, engineer, canary, monkeypatch):
    def turn(session):
        assert engineer.hook("UserPromptSubmit", session) == {}
        engineer.use(session)
        engineer.hook("Stop", session)
        return engineer.version()

    first, second = canary("canary"), canary("stable")
    assert turn(first) == "1.1.0"
    later = time.time() + state.HOLD_S + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert [turn(each) for each in (second, first, second)] == ["1.0.0", "1.1.0", "1.0.0"]
    arms = catalog.status("write-notes")["arms"]
    assert (arms["canary"]["sessions"], arms["stable"]["sessions"]) == (1, 1)


def test_a_skill_that_changed_at_the_prompt_comes_with_its_current_text(engineer, canary):
    def context(session, key):
        call = {"tool_name": "Skill", "tool_input": {"skill": "write-notes"}, "tool_use_id": key}
        return engineer.told("PostToolUse", session, **call)[1]

    engineer.start(first := canary("canary"))
    engineer.start(second := canary("stable"))
    assert context(second, "a") == ""
    engineer.end(second)
    engineer.prompt(first)
    assert "Text of 1.1.0" in context(first, "b")


def test_a_resumed_conversation_keeps_its_version_or_is_told(catalog, engineer, canary):
    def resume():
        told = engineer.told("SessionStart", first, source="resume")
        engineer.end(first)
        return engineer.version(), *told

    engineer.start(first := canary("stable"))
    engineer.use(first)
    engineer.end(first)
    engineer.start(second := canary("canary"))
    assert resume() == ("1.0.0", "", "")
    engineer.prompt(second)
    engineer.use(second)
    version, for_user, for_model = resume()
    assert version == "1.1.0"
    assert "changed from 1.0.0 to 1.1.0" in for_user and "changed from 1.0.0 to 1.1.0" in for_model


def test_a_promotion_leaves_a_running_session_alone(catalog, engineer, canary):
    engineer.start(session := canary("stable"))
    catalog.steer("promote", "write-notes")
    engineer.prompt(session)
    engineer.hook("SessionStart", session, source="compact")
    assert engineer.version() == "1.0.0"


def test_a_rollback_and_a_yank_reach_every_session_at_its_next_prompt(catalog, engineer, canary):
    sessions = [canary("canary"), "second"]
    for session in sessions:
        engineer.start(session)
    catalog.steer("rollback", "write-notes")
    for session in sessions:
        output = engineer.hook("UserPromptSubmit", session, prompt="Go on")
        assert "1.1.0 was rolled back. You now have 1.0.0." in output["systemMessage"]
        assert "changed from 1.1.0 to 1.0.0" in output["hookSpecificOutput"]["additionalContext"]
        assert engineer.version() == "1.0.0"
        assert engineer.hook("UserPromptSubmit", session, prompt="Go on") == {}
    yank(catalog, "1.0.0")
    assert "1.0.0 is yanked: It leaks" in engineer.prompt("second")
    assert not engineer.folder().exists()
    yank(catalog, "1.0.0", undo=True)
    engineer.prompt("second")
    assert engineer.version() == "1.0.0"


def test_a_skill_named_right_after_a_change_comes_with_its_current_text(engineer, canary):
    engineer.start(session := canary("canary"))
    output = engineer.hook("UserPromptExpansion", session, command_name="write-notes")
    assert "Text of 1.1.0" in output["hookSpecificOutput"]["additionalContext"]


def test_an_edited_folder_is_kept_and_is_no_evidence(catalog, engineer, canary):
    engineer.start(session := canary("canary"))
    (skill := engineer.folder() / "SKILL.md").write_text("Mine")
    engineer.use(session)
    engineer.end(session)
    assert catalog.status("write-notes")["arms"]["canary"]["sessions"] == 0
    assert "local edits (SKILL.md is changed)" in engineer.start(canary("stable"))
    assert "SKILL.md is changed" in engineer.connect("--remove").stderr
    assert skill.read_text() == "Mine"


def test_added_files_neither_stop_a_rollback_nor_get_lost(catalog, engineer, canary):
    engineer.start(session := canary("canary"))
    notes = engineer.repository.write(".claude/skills/write-notes/out/notes.txt", "Mine")
    catalog.steer("rollback", "write-notes")
    engineer.prompt(session)
    assert (engineer.version(), notes.read_text()) == ("1.0.0", "Mine")
    yank(catalog, "1.0.0")
    engineer.prompt(session)
    assert notes.read_text() == "Mine" and not (engineer.folder() / "SKILL.md").exists()


def test_a_folder_is_still_followed_after_the_cache_is_deleted(engineer, canary):
    shutil.rmtree(engineer.cache)
    engineer.start(canary("canary"))
    assert engineer.version() == "1.1.0"


def test_a_pulled_list_applies_at_the_next_prompt_unless_it_is_broken(catalog, engineer):
    engineer.connect("write-notes")
    engineer.start()
    write_instructions(catalog.market, "check-style")
    catalog.publish()
    engineer.repository.write(".claude/skillramp.json", "<<<<<<< HEAD\n")
    assert ".claude/skillramp.json:1" in engineer.prompt()
    assert engineer.folder().exists()
    listed = json.dumps({"follow": ["Check_Style", "gone"]})
    engineer.repository.write(".claude/skillramp.json", f"\ufeff{listed}\r\n")
    engineer.use()  # this reads the list first
    assert "gone is not in the catalog" in engineer.prompt()
    assert [each.name for each in engineer.folder().parent.iterdir()] == ["check-style"]


def test_two_agents_may_share_one_linked_folder(catalog, engineer):
    write_instructions(catalog.market, "check-style")
    catalog.publish()
    engineer.cli("connect", "codex", "check-style")
    (engineer.root / ".claude").mkdir()
    (engineer.root / ".claude/skills").symlink_to("../.agents/skills")
    engineer.connect("write-notes")
    engineer.start()
    assert engineer.version() == engineer.version("check-style") == "1.0.0"


def test_a_cloned_link_does_not_make_the_hook_write_elsewhere(engineer):
    engineer.repository.write(".claude/skillramp.json", {"follow": ["write-notes"]})
    (outside := engineer.home / "outside").mkdir()
    (engineer.root / ".claude/skills").symlink_to(outside)
    assert "leads out of this project" in engineer.start()
    assert list(outside.iterdir()) == []


@pytest.mark.parametrize("trouble", ["is yanked", "was rolled back", "is deprecated"])
def test_a_locked_skill_stays_and_its_user_is_told_once_a_session(catalog, engineer, trouble):
    write_instructions(catalog.market, version="1.1.0")
    catalog.publish()
    engineer.cli("install", "write-notes@1.1.0", "--dir", ".claude/skills")
    engineer.connect()
    assert engineer.start() == ""
    if trouble == "is yanked":
        yank(catalog, "1.1.0")
    elif trouble == "was rolled back":
        catalog.steer("rollback", "write-notes")
    else:
        write_instructions(catalog.market, version="1.2.0", status="deprecated")
        catalog.publish()
    assert trouble in engineer.prompt()
    assert engineer.prompt() == engineer.start() == ""
    assert trouble in engineer.start("s2")
    assert engineer.version() == "1.1.0"
    engineer.cli("install", "--check", exit_code=int(trouble != "is deprecated"))


def test_a_folder_takes_the_digest_of_a_catalog_that_was_rebuilt(engineer):
    engineer.connect("write-notes")
    engineer.start("first")
    engineer.end("first")
    file = engineer.folder() / MARKER_FILE
    marker = json.loads(file.read_bytes())
    file.write_text(json.dumps(marker | {"digest": "sha256:" + "0" * 64}))
    assert engineer.start("second") == ""
    assert json.loads(file.read_bytes()) == marker  # or every start would fetch the release
