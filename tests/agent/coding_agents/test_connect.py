import json
import shutil
import subprocess
from contextlib import closing

import pytest

from tests.support.catalog import Catalog
from tests.support.engineer import calls, write_instructions
from tests.support.market import Market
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
    for private in (engineer.env["SKILLRAMP_TOKEN"], str(engineer.home)):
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


@pytest.mark.parametrize(
    ("agent", "file", "users"),
    [
        ("copilot", ".github/hooks/skillramp.json", ".copilot/hooks/skillramp.json"),
        ("opencode", ".opencode/plugins/skillramp.js", ".config/opencode/plugins/skillramp.js"),
    ],
)
def test_a_file_of_its_own_is_written_and_removed(engineer, agent, file, users):
    engineer.agent, before = agent, tree(engineer.root)
    engineer.connect("write-notes")
    engineer.connect("--global")
    assert (engineer.root / file).read_text() == (engineer.home / users).read_text()
    assert engineer.version() == "1.0.0"
    engineer.connect("--remove")
    engineer.connect("--remove", "--global")
    assert tree(engineer.root) == before and not (engineer.home / users).exists()


def test_claude_has_hooks_in_a_subfolder_for_as_long_as_a_project_needs_them(catalog, engineer):
    users, first = engineer.home / ".claude/settings.json", engineer.root
    assert "also in ~/.claude/settings.json" in engineer.connect("write-notes").stdout
    quiet = ["skillramp hook claude 2>/dev/null || true"]
    assert commands(users) == dict.fromkeys(commands(first / ".claude/settings.json"), quiet)
    engineer.root = Market(engineer.home / "second").root
    engineer.cli("install", "write-notes", "--dir", ".claude/skills")
    engineer.use()
    engineer.end()
    assert calls(catalog) == {}  # They do nothing in a project that is not connected.
    engineer.connect()
    engineer.connect("--remove")
    assert f"until you disconnect {first}" in engineer.connect("--remove", "--global").stdout
    assert users.exists()
    engineer.root = first
    engineer.connect("--remove")
    assert not users.exists()


def test_a_teammate_is_told_once_how_to_get_hooks_in_subfolders(engineer):
    engineer.connect("write-notes")
    (engineer.home / ".claude/settings.json").write_text("{")
    assert "run `skillramp connect claude` here once" in engineer.start()
    assert engineer.start("s2") == ""
    assert "subfolder will get no update or recall" in engineer.connect().stderr


def test_a_link_to_a_folder_that_does_not_exist_yet_is_filled(engineer):
    (engineer.root / ".claude").mkdir()
    (engineer.root / ".claude/skills").symlink_to("../.agents/skills")
    engineer.connect("write-notes")
    assert (engineer.root / ".agents/skills/write-notes/SKILL.md").exists()


def test_install_writes_where_the_connected_agents_read(engineer):
    engineer.connect()
    engineer.cli("install", "write-notes")
    assert engineer.version() == "1.0.0" and not (engineer.root / ".agents").exists()
    engineer.cli("install", "--remove", "write-notes")
    engineer.cli("connect", "codex")
    assert engineer.cli("install", "write-notes").stdout.count("installed write-notes") == 2


def test_a_project_stays_with_its_catalog(catalog, engineer, url, token, listen, tmp_path):
    other = Catalog(Market(tmp_path / "other"), f"sqlite:///{tmp_path}/other.db")
    with closing(other.store):
        write_instructions(other.market, version="7.0.0")
        other.publish()
        write_instructions(catalog.market, "check-style")
        catalog.publish()
        other_url, other_token = listen(other.app), other.secrets[other.token("agent")]
        engineer.env |= {"SKILLRAMP_URL": None, "SKILLRAMP_TOKEN": None}
        engineer.cli("login", url, stdin=token)
        engineer.connect("write-notes")
        engineer.cli("login", other_url, stdin=other_token)
        engineer.connect("write-notes", "--global")
        assert "7.0.0" in (engineer.home / ".claude/skills/write-notes/SKILL.md").read_text()
        engineer.connect("--remove", "--global")

        for forget in (engineer.folder(), engineer.cache):  # as in a new clone
            shutil.rmtree(forget)
        assert engineer.start() == ""
        engineer.use()
        engineer.end()
        engineer.cli("feedback", "write-notes", "good")
        engineer.cli("install", "check-style")
        assert (engineer.version(), calls(catalog), calls(other)) == ("1.0.0", {"1.0.0": 1}, {})

        # A list that names no catalog stays with the one that answered.
        engineer.repository.write(".claude/skillramp.json", {"follow": ["write-notes"]})
        assert (engineer.start("s2"), engineer.version()) == ("", "1.0.0")
        engineer.cli("logout", url)
        assert f"`skillramp login {url}`" in engineer.start("s3")
        assert engineer.version() == "1.0.0"


def test_a_clone_cannot_choose_a_catalog_for_its_user(engineer, listen, token, url):
    asked = []
    stranger = listen(lambda environ, start: asked.append(environ))
    engineer.env |= {"SKILLRAMP_URL": None, "SKILLRAMP_TOKEN": None}
    engineer.cli("login", url, stdin=token)
    engineer.repository.write(".claude/skillramp.json", {"catalog": stranger, "follow": ["a"]})
    assert f"`skillramp login {stranger}`" in engineer.start()
    assert stranger in engineer.cli("install", "write-notes", exit_code=2).stderr
    assert asked == []
    engineer.repository.write(".claude/skillramp.json", {"catalog": f"{url}; rm", "follow": []})
    assert ".claude/skillramp.json:" in engineer.prompt()
