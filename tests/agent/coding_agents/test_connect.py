import json
import subprocess

import pytest

from tests.support.engineer import write_instructions
from tests.support.project import tree

THEIRS = {
    "permissions": {"allow": ["Bash(make 测试)"]},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}], "_note": "ours"},
}


def commands(file):
    hooks = json.loads(file.read_bytes())["hooks"]
    return {
        event: [h["command"] for g in hooks[event] for h in g["hooks"]]
        for event in hooks
        if event[0] != "_"
    }


@pytest.mark.parametrize(
    ("agent", "file"), [("claude", ".claude/settings.json"), ("codex", ".codex/hooks.json")]
)
def test_it_merges_can_be_repeated_and_is_undone(engineer, agent, file):
    engineer.agent = agent
    theirs = (json.dumps(THEIRS, indent=4, ensure_ascii=False) + "\n").replace("\n", "\r\n")
    settings = engineer.repository.write(file, theirs)
    before = tree(engineer.root)
    assert "following write-notes 1.0.0" in engineer.connect("Write_Notes").stdout
    connected = tree(engineer.root)
    assert commands(settings)["Stop"] == ["say done", f"skillramp hook {agent} 2>/dev/null || true"]
    for private in (engineer.env["SKILLRAMP_TOKEN"], str(engineer.home), "127.0.0.1"):
        assert private.encode() not in b"".join(filter(None, connected.values()))
    engineer.connect("write-notes")
    engineer.connect()
    assert tree(engineer.root) == connected
    engineer.connect("--remove")
    assert tree(engineer.root) == before


def test_removing_a_name_keeps_the_hooks_and_the_other_skills(catalog, engineer):
    write_instructions(catalog.market, "check-style")
    catalog.publish()
    engineer.connect("write-notes", "check-style")
    assert "removed   check-style" in engineer.connect("--remove", "check-style").stdout
    engineer.start()
    assert [each.name for each in engineer.folder().parent.iterdir()] == ["write-notes"]
    assert "not followed" in engineer.connect("--remove", "check-style", exit_code=1).stderr


def test_global_hooks_follow_skills_in_any_folder(engineer):
    before = tree(engineer.root)
    moved = {"CLAUDE_CONFIG_DIR": str(engineer.home / "elsewhere")}
    engineer.connect("write-notes", "--global", **moved)
    (skill := engineer.home / "elsewhere/skills/write-notes/SKILL.md").unlink()
    assert engineer.start(**moved) == ""
    assert "Text of 1.0.0" in skill.read_text()
    assert "SessionStart" in commands(engineer.home / "elsewhere/settings.json")
    assert tree(engineer.root) == before


def test_a_teammate_without_skillramp_gets_one_line_of_advice(engineer):
    engineer.connect()
    said = {}
    for event, [command] in commands(engineer.root / ".claude/settings.json").items():
        done = subprocess.run(
            ["/bin/sh", "-c", command], env={"PATH": "/none"}, capture_output=True
        )
        assert (done.returncode, done.stderr) == (0, b"")
        said |= {event: json.loads(done.stdout)["systemMessage"]} if done.stdout else {}
    assert list(said) == ["SessionStart"]
    assert "skillramp is not installed" in said["SessionStart"]


def test_a_teammate_without_a_good_token_gets_one_line_and_keeps_the_folder(catalog, engineer):
    engineer.connect("write-notes")
    write_instructions(catalog.market, version="1.1.0", tier="L2")
    catalog.publish()
    for number, env in enumerate(
        [{"SKILLRAMP_URL": None}, {"SKILLRAMP_TOKEN": None}, {"SKILLRAMP_TOKEN": "wrong"}]
    ):
        [line] = engineer.start(f"s{number}", **env).splitlines()
        assert "skillramp login" in line
        assert engineer.prompt(f"s{number}", **env) == ""
        assert engineer.version() == "1.0.0"


def test_what_cannot_be_connected_changes_nothing(catalog, engineer):
    write_instructions(catalog.market, "try-idea", tier="L1")
    catalog.publish()
    engineer.cli("install", "write-notes", "--dir", ".claude/skills")

    def refused(*names, exit_code=1):
        before = tree(engineer.root)
        message = engineer.connect(*names, exit_code=exit_code).stderr
        assert tree(engineer.root) == before
        return message

    assert "no skill named 'nothing'" in refused("nothing")
    assert "install try-idea@VERSION" in refused("try-idea")
    assert "install --remove write-notes" in refused("write-notes")
    assert "has no version" in refused("write-notes@1.0.0", exit_code=2)
    for text, said in {'{\n"a": 1,\n}': "json:3: broken JSON", '{"hooks": []}': "json:1"}.items():
        engineer.repository.write(".claude/settings.json", text)
        assert f".claude/settings.{said}" in refused()


def test_a_followed_skill_cannot_also_be_locked(engineer):
    engineer.connect("write-notes")
    refused = engineer.cli("install", "write-notes", "--dir", ".claude/skills", exit_code=1)
    assert "is followed" in refused.stderr


def test_linked_settings_stay_a_link(engineer):
    (dotfiles := engineer.home / "dotfiles.json").write_text("\ufeff{}")
    dotfiles.chmod(0o600)
    (engineer.home / ".claude").mkdir()
    (link := engineer.home / ".claude/settings.json").symlink_to(dotfiles)
    engineer.connect("--global")
    assert link.is_symlink() and "Stop" in commands(dotfiles)
    assert dotfiles.stat().st_mode & 0o777 == 0o600
