"""What ordinary tools do to installed folders, and what `install` says about a set of them."""

import io
import json
import re
import shutil
import zipfile

import pytest

from tests.support.engineer import calls, write_instructions
from tests.support.project import tree


@pytest.fixture
def two(catalog, engineer):
    """write-notes and check-style are installed, and only check-style has an update."""
    catalog.market.write("rollout/defaults.yaml", {"steps": []})
    script = f"{write_instructions(catalog.market, version='1.0.1')}/go.sh"
    catalog.market.write(script, "#!/bin/sh\n").chmod(0o755)
    write_instructions(catalog.market, "check-style")
    catalog.publish()
    engineer.agent = "codex"
    engineer.cli("install", "write-notes", "check-style")
    write_instructions(catalog.market, "check-style", "1.1.0")
    catalog.publish()
    return engineer


def lock(engineer):
    return json.loads((engineer.root / "skillramp.lock").read_bytes())["skills"]


def test_a_checkout_with_crlf_is_no_edit(two):
    for file in (each for each in two.folder().parent.rglob("*") if each.is_file()):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    (two.folder() / "Thumbs.db").write_bytes(b"\0")
    shutil.rmtree(two.cache)
    assert "differs" not in two.cli("install", "--list").stdout
    for args in ([], ["--check"], ["--update"], ["--remove", "write-notes"]):
        assert two.cli("install", *args).stderr == ""
    assert two.version("check-style") == "1.1.0" and not two.folder().exists()


@pytest.mark.parametrize(("file", "said"), [("notes.txt", "added"), ("go.sh", "changed")])
def test_an_edit_is_named_and_does_not_block_other_skills(two, file, said):
    (two.folder() / file).write_text("Mine")
    assert f"{file} is {said}" in two.cli("install", "--update").stderr
    assert two.version("check-style") == "1.1.0"
    shutil.rmtree(two.folder("check-style"))
    assert f"{file} is {said}" in two.cli("install", exit_code=int(said == "changed")).stderr
    assert two.version("check-style") == "1.1.0"
    shutil.rmtree(two.cache)
    assert f"{file} is {said}" in two.cli("install", "--check", exit_code=1).stderr
    assert file in two.cli("install", "--remove", "write-notes", exit_code=1).stderr
    assert (two.folder() / file).read_text() == "Mine"


def test_a_missing_file_and_a_lost_execute_bit_are_restored(two):
    before = tree(two.root)
    (two.folder() / "SKILL.md").unlink()
    (two.folder() / "go.sh").chmod(0o644)
    assert "restored  write-notes" in two.cli("install").stdout
    assert tree(two.root) == before and (two.folder() / "go.sh").stat().st_mode & 0o100


def test_check_passes_on_a_clone_that_has_only_the_lock(two):
    shutil.rmtree(two.folder().parent)
    assert two.cli("install", "--check").stdout.count("missing") == 2


def test_a_link_to_an_identical_copy_is_no_edit(two):
    copy = two.folder().rename(two.home / "copy")
    two.folder().symlink_to(copy)
    two.cli("install", "check-style", "--dir", ".claude/skills")
    shutil.rmtree(link := two.root / ".claude/skills/check-style")
    link.symlink_to(two.folder("check-style"))
    assert two.cli("install", "--update").stderr == ""
    assert link.is_symlink() and "Text of 1.1.0" in (link / "SKILL.md").read_text()
    two.cli("install", "--remove", "write-notes", "check-style")
    assert (copy / "SKILL.md").exists() and not link.is_symlink()


def test_remove_with_a_dir_leaves_the_other_copy(two):
    two.cli("install", "write-notes", "--dir", ".claude/skills")
    two.cli("install", "--remove", "write-notes", "--dir", ".claude/skills")
    assert not (two.root / ".claude/skills/write-notes").exists()
    assert (two.version(), lock(two)["write-notes"]["dirs"]) == ("1.0.1", [".agents/skills"])
    two.cli("install", "--remove", "write-notes", "--dir", ".claude/skills", exit_code=1)


def test_no_path_of_a_home_folder_reaches_a_projects_lock(engineer):
    before = tree(engineer.root)
    engineer.cli("install", "--global", "write-notes")
    said = engineer.cli("install", "write-notes", "--dir", engineer.home / ".claude/skills").stderr
    assert "--global" in said and tree(engineer.root) == before
    rows = json.loads(engineer.cli("install", "--global", "--list", "--json").stdout)["skills"]
    assert [(row["folder"], row["state"]) for row in rows] == [
        (".agents/skills/write-notes", "installed"),
        (".claude/skills/write-notes", "installed"),
    ]
    engineer.cli("install", "write-notes", "--dir", "../team-skills")
    assert lock(engineer)["write-notes"]["dirs"] == ["../team-skills"]


def test_update_names_a_waiting_canary(catalog, engineer):
    engineer.cli("install", "write-notes")
    write_instructions(catalog.market, version="1.1.0")
    catalog.publish()
    said = engineer.cli("install", "--update").stderr
    for way in ("1.1.0 is waiting", "write-notes@1.1.0", "connect", "promote", "steps: []"):
        assert way in said


def test_update_takes_away_a_yanked_version_that_nothing_replaces(catalog, two):
    for version in ("1.0.0", "1.0.1"):
        catalog.post(f"/api/v1/skills/write-notes/{version}/yank", "operator", reason="It leaks")
    assert "1.0.1 is yanked: It leaks" in two.cli("install", "--update", exit_code=1).stderr
    assert not two.folder().exists() and two.version("check-style") == "1.1.0"
    assert "missing   write-notes" in two.cli("install", "--update", exit_code=1).stdout
    write_instructions(catalog.market, version="1.0.2")
    catalog.publish()
    two.cli("install", "--update")
    assert two.version() == "1.0.2"


@pytest.mark.parametrize("scope", [[], ["--global"]])
@pytest.mark.parametrize("wanted", ["^1", "1.0.1"])
def test_the_advice_for_a_withdrawn_version_replaces_it(catalog, two, scope, wanted):
    two.cli("install", *scope, f"write-notes@{wanted}")
    catalog.post("/api/v1/skills/write-notes/1.0.1/yank", "operator", reason="It leaks")
    _, *advised = two.cli("install", *scope, "--check", exit_code=1).stderr.split("`")[1].split()
    two.cli(*advised)
    assert re.search(r"write-notes +1\.0\.0", two.cli("install", *scope, "--check").stdout)


def test_update_to_a_yanked_version_by_name_installs_it(catalog, two):
    catalog.post("/api/v1/skills/write-notes/1.0.0/yank", "operator", reason="It leaks")
    assert "is yanked" in two.cli("install", "--update", "write-notes@1.0.0").stderr
    assert two.version() == "1.0.0"


def test_an_experimental_skill_needs_its_exact_version_and_a_token(catalog, engineer):
    write_instructions(catalog.market, "try-idea", tier="L1")
    catalog.publish()
    assert "try-idea@1.0.0" in engineer.cli("install", "try-idea", exit_code=1).stderr
    engineer.cli("install", "try-idea@1.0.0", exit_code=1, SKILLRAMP_TOKEN=None)
    assert "is L1 (experimental)" in engineer.cli("install", "try-idea@1.0.0").stderr
    assert (engineer.root / ".agents/skills/try-idea/SKILL.md").exists()


def test_a_missing_sibling_and_too_many_descriptions_get_a_warning(catalog, engineer):
    body = "Read [this](../write-notes/SKILL.md), and edit ../src/app.py."
    write_instructions(catalog.market, "check-style", body=body)
    names = [f"long-{number}" for number in range(10)]
    for name in names:
        write_instructions(catalog.market, name, description=f"Use for {name}." + " word" * 200)
    catalog.publish()
    [warning] = engineer.cli("install", "check-style").stderr.splitlines()
    assert "links to ../write-notes/SKILL.md, which is not installed" in warning
    assert engineer.cli("install", "write-notes", "check-style").stderr == ""
    assert "12 skills in .agents/skills put 10," in engineer.cli("install", *names).stderr


SIGNED = (
    b"---\r\n# Signed.\r\nname: write-notes\r\ndescription: 'Use for notes.'\r\n"
    b'metadata:\r\n  version: "9.9.9"\r\ntags: [a,  b]\r\n---\r\nText.'
)


def publish_signed(catalog, version):
    catalog.market.write("rollout/defaults.yaml", {"steps": []})
    keys = {"description": "Use for notes.", "not_for": "Letters."}
    folder = write_instructions(catalog.market, version=version, **keys)
    catalog.market.write(f"{folder}/SKILL.md", SIGNED)
    catalog.publish()


@pytest.mark.parametrize("command", [["install"], ["connect", "claude"]])
def test_an_authors_bytes_arrive_and_a_use_has_its_version(catalog, engineer, command):
    publish_signed(catalog, "1.1.0")
    engineer.connect()
    assert "as its author wrote it" not in engineer.cli(*command, "write-notes").output
    assert (engineer.folder() / "SKILL.md").read_bytes() == SIGNED
    engineer.start()
    engineer.use()
    engineer.end()
    assert calls(catalog) == {"1.1.0": 1}


def test_an_authors_folder_is_replaced_after_a_pull_of_the_lock(catalog, engineer):
    engineer.agent = "codex"
    publish_signed(catalog, "1.1.0")
    engineer.cli("install", "write-notes")
    earlier = shutil.copytree(engineer.folder(), engineer.home / "earlier")
    publish_signed(catalog, "1.2.0")
    engineer.cli("install", "--update")
    shutil.copytree(earlier, engineer.folder(), dirs_exist_ok=True)
    assert "replaced  write-notes 1.2.0" in engineer.cli("install").stdout


@pytest.mark.parametrize("command", [["install"], ["connect", "claude"]])
def test_a_changed_file_and_an_unexpected_folder_are_explained(catalog, engineer, command):
    write_instructions(catalog.market, "周报", body="Run ${CLAUDE_PLUGIN_ROOT}/check.sh.")
    catalog.publish()
    result = engineer.cli(*command, "周报")
    assert "周报 is installed as skill-949ded34" in result.stderr
    assert "names ${CLAUDE_PLUGIN_ROOT}/check.sh, but" in result.stderr
    assert "because its `name` must be that of its folder; it has no `description`" in result.stdout


def test_the_feeds_and_an_export_have_an_authors_bytes_too(catalog, tmp_path):
    publish_signed(catalog, "1.1.0")
    catalog.market.cli("export", tmp_path / "site")
    exported = tmp_path / "site/plugins/write-notes/skills/write-notes/SKILL.md"
    assert exported.read_bytes() == SIGNED
    for feed in (".well-known/agent-skills", ".claude-plugin"):
        archive = zipfile.ZipFile(io.BytesIO(catalog.get(f"/{feed}/write-notes/1.1.0.zip").data))
        [name] = (each for each in archive.namelist() if each.endswith("SKILL.md"))
        assert archive.read(name) == SIGNED
