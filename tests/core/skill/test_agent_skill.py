"""Any release as an Agent Skills folder."""

import json
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
import skills_ref
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from skillramp.authoring.skill_files import set_keys
from skillramp.cli.main import main
from skillramp.core.skill.agent_skill import agent_skill, format_1_files, format_2_files
from skillramp.core.skill.archive import write_files
from skillramp.core.skill.names import folder_name
from skillramp.core.skill.package import load_package
from skillramp.core.skill.worktree import read_worktree
from tests.support.project import REPOSITORY

PIECES = ("---", " --- ", ": ", "#", '"', "'", "\\", "\n", "\r", "\t", "\x85", "\u2028", "\ufeff")
WORDS = st.text(max_size=20).map(lambda text: text.replace("\0", ""))  # a NUL is refused
PARTS = st.sampled_from((*PIECES, "订单", "😀", "no", "{a}", "1.10")) | WORDS
TEXT = st.lists(PARTS, max_size=20).map("".join)  # too short to be cut
VALUES = st.recursive(TEXT | st.integers(), lambda v: st.lists(v) | st.dictionaries(TEXT, v))
KEYS = st.sampled_from(("license", "compatibility", "allowed-tools", "metadata", "model")) | TEXT


def properties(files, folder_format=2):
    skill = agent_skill(package := load_package("skills/made", files))
    files = format_1_files(package) if folder_format == 1 else skill.files
    with tempfile.TemporaryDirectory() as parent:
        write_files(folder := Path(parent, skill.name), files)
        assert skills_ref.validate(folder) == []
        return skills_ref.read_properties(folder)


def skill_md(**front):
    return {"SKILL.md": f"---\n{yaml.safe_dump(front)}---\nDo it.\n".encode()}


@given(TEXT, st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_text_comes_out_valid_in_folder_format_1(text, foreign):
    files = skill_md(**foreign | {"name": "made", "description": f"Use {text}."})
    described = load_package("skills/made", files).manifest.description
    assert properties(files, 1).description == described


def test_folder_format_1_moves_foreign_keys_under_metadata():
    front = {"name": "My Skill", "description": "d", "version": 1.0, "model": {"tier": "big"}}
    found = properties(skill_md(**front, license="MIT", **{"allowed-tools": ["Read", "Bash"]}), 1)
    assert (found.name, found.license, found.allowed_tools) == ("my-skill", "MIT", "Read Bash")
    assert found.metadata == {"version": "1.0.0", "model": '{"tier": "big"}'}


def front_matter(files):
    text = agent_skill(load_package("skills/made", files)).files["SKILL.md"].decode()
    return yaml.safe_load(text.split("---\n")[1])


@given(st.lists(VALUES | st.booleans() | st.none(), min_size=1, max_size=3))
def test_an_authors_value_keeps_its_place_and_type(value):
    assert front_matter(skill_md(name="made", description="d", myKey=value))["myKey"] == value


def test_safety_keys_stay_where_agents_read_them():
    keys = {
        "disable-model-invocation": True,
        "user-invocable": False,
        "disallowed-tools": ["Bash(rm *)"],
        "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "./check.sh"}]}]},
    }
    keys |= {"name": "made", "description": "d", "metadata": {"internal": True}}
    assert front_matter(skill_md(**keys)) == keys
    broken = skill_md(**keys)["SKILL.md"].replace(b"name:", b"hint: [a] [b]\nname:")
    assert front_matter({"SKILL.md": broken}) == keys | {"hint": "[a] [b]"}


OWN = (
    "---\n# Signed.\nname: made\ndescription: >\n  Use when\n\n  asked.\ntags: [a,  'b']\n---\n"
    "Do it.  \n---\n周报"
)


@pytest.mark.parametrize("file", ["SKILL.md", "skill.md"])
@pytest.mark.parametrize("text", [OWN, OWN.replace("\n", "\r\n"), OWN.partition("\nDo")[0]])
def test_an_authors_file_keeps_its_bytes(file, text):
    manifest = b"version: 2.0.0\nnot_for: Other things.\ndescription: Use when asked.\n"
    skill = agent_skill(load_package("skills/made", {file: text.encode(), "skill.yaml": manifest}))
    assert skill.why_changed == ()
    assert skill.files == {
        "SKILL.md": text.encode(),
        "skill.yaml": manifest,
        ".skillramp-version": b"2.0.0\n",
    }


FOLDED = "description: >\n  Use when\n\n  asked.\n"
# What an author wrote, their skill.yaml, what agents get, and a part of the reason.
CHANGED = [
    ("\ufeff" + OWN, "", OWN, "byte order mark"),
    ("\n" + OWN, "", OWN, "does not begin the file"),
    (OWN.replace("made", "Made"), "", OWN, "`name` must be that of its folder"),
    (OWN, "name: other_name", OWN.replace("made", "other-name"), "`name` must be"),
    (OWN.replace("name:", "Name:"), "", OWN, "no `name`"),
    (OWN.replace("made", "2048"), "", OWN.replace("made", '"2048"'), "needs quotes"),
    (OWN, "description: Ours", OWN.replace(FOLDED, 'description: "Ours"\n'), "skill.yaml replaces"),
    (
        OWN.replace(FOLDED, "description: Use when: asked\n"),
        "",
        OWN.replace(FOLDED, 'description: "Use when: asked"\n'),
        "not YAML",
    ),
    (
        OWN.replace(FOLDED, f"description: {'a' * 1025}\n"),
        "",
        OWN.replace(FOLDED, f'description: "{"a" * 1023}…"\n'),
        "over 1,024 characters",
    ),
    ("Do it.\n", "description: d", "---\nname: made\ndescription: d\n---\nDo it.\n", "no front"),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("text", "manifest", "wanted", "why"), CHANGED, ids=range(len(CHANGED)))
def test_what_agents_cannot_read_changes_as_little_as_it_must(text, manifest, wanted, why, newline):
    files = {"SKILL.md": text.replace("\n", newline), "skill.yaml": f"tier: L1\n{manifest}"}
    skill = agent_skill(load_package("made", {path: each.encode() for path, each in files.items()}))
    assert skill.files["SKILL.md"] == wanted.replace("\n", newline).encode()
    [reason] = skill.why_changed
    assert why in reason


def test_a_programs_own_skill_md_is_only_added_to():
    files = {"SKILL.md": OWN.encode(), "skill.yaml": b"type: script", "run.py": b""}
    skill = agent_skill(load_package("made", files))
    assert skill.files["SKILL.md"].decode().startswith(f"{OWN}\n\n## How to run it")
    assert "is a program" in skill.why_changed[0]


@given(TEXT, st.dictionaries(KEYS, VALUES, max_size=3))
def test_a_file_that_was_changed_needs_no_second_change(text, foreign):
    files = skill_md(**foreign | {"name": "My Skill", "description": f"Use {text}."})
    first = agent_skill(package := load_package("skills/made", files)).files["SKILL.md"]
    again = load_package("skills/made", {"SKILL.md": first})
    assert agent_skill(again).why_changed == ()
    assert again.skill_md.front_matter == package.skill_md.front_matter | {"name": "my-skill"}


def test_a_skill_that_loses_nothing_is_the_same_in_formats_1_and_2():
    keys = {"metadata": {"by": "me"}, "allowed-tools": "Read", "license": "MIT"}
    package = load_package("skills/made", skill_md(name="made", description="d", **keys))
    assert format_1_files(package) == format_2_files(package)


@pytest.mark.parametrize(
    ("written", "installed"),
    [
        ("a" * 1024, "a" * 1024),
        ("a" * 1025, "a" * 1023 + "…"),
        ("订" * 1024, "订" * 1024),
        ("😀" * 512, "😀" * 512),
        ("😀" * 513, "😀" * 511 + "…"),
    ],
    ids=len,
)
def test_a_description_is_cut_past_1024_as_javascript_counts(written, installed):
    assert properties(skill_md(name="made", description=written)).description == installed


@pytest.mark.parametrize("name", ["查询订单", "a__b", "trailing_", "é" * 64, "x_" * 32])
def test_an_unusual_name_gets_a_valid_folder_of_its_own(name):
    manifest = yaml.safe_dump({"name": name, "version": "1.0.0", "description": "d"})
    assert properties({"skill.yaml": manifest.encode()}).name == folder_name(name)
    assert folder_name(name) != folder_name(name[:-1] + "订")


def test_this_repositorys_skills_install_validate_and_run_as_their_skill_md_says(catalog, project):
    for part in ("skills", "catalog"):
        shutil.copytree(REPOSITORY / part, catalog.market.root / part, dirs_exist_ok=True)
    catalog.publish()
    packages = read_worktree(REPOSITORY).packages.values()
    names = [each.manifest.name for each in packages if each.manifest.tier != "L1"]
    operator = catalog.secrets[catalog.token("operator", "operator")]
    assert project.install(*names, "--dir", "vendor", SKILLRAMP_TOKEN=operator).stderr == ""
    folders = list((project.root / "vendor").iterdir())
    assert [skills_ref.validate(folder) for folder in folders] == [[]] * len(names)

    workflow = project.root / "vendor/generate-weekly-report"
    [line] = (x for x in (workflow / "SKILL.md").read_text().splitlines() if "-C FOLDER" in x)
    words = [str(workflow) if word == "FOLDER" else word for word in shlex.split(line)]
    ran = CliRunner().invoke(main, words[1:])
    assert json.loads(ran.stdout)["status"] == "success", ran.output
    assert "differs" not in project.install("--list").stdout


@pytest.mark.parametrize(
    "line", ["examples: [How many words is this?, b]", "title:\tTab", "tags: [&a x, &a y, *a]"]
)
def test_every_manifest_that_loads_can_be_written_again(line):
    manifest = f"name: count\nversion: 1.0.0\ndescription: Counts.\n{line}\n".encode()
    package = load_package("count", {"skill.yaml": manifest, "run.py": b""})
    for raw in (agent_skill(package).files["skill.yaml"], set_keys(manifest, {"tier": "L1"})):
        assert load_package("count", {"skill.yaml": raw}).manifest == package.manifest
