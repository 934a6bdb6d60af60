import pytest

from skillramp.core.errors import InvalidFile
from skillramp.core.skill.package import load_package

HEAD = "name: fill-forms\ndescription: Use for forms.\n"


def load(front, **others):
    files = {"SKILL.md": f"---\n{front}\n---\n\n# Forms\n\n---\nMore.\n".encode()}
    return load_package("skills/Fill Forms", files | others)


def test_a_skill_md_is_an_instructions_skill():
    package = load(HEAD)
    assert (package.manifest.type, package.manifest.version) == ("instructions", "0.1.0")
    assert package.instructions == "# Forms\n\n---\nMore.\n"


def test_foreign_keys_are_kept_and_never_acted_on():
    manifest = load(HEAD + "dependencies: [other-skill]\ntier: L3\nlicense: MIT").manifest
    assert (manifest.dependencies, manifest.tier) == ((), "L1")
    assert manifest.foreign == {"dependencies": '["other-skill"]', "tier": "L3", "license": "MIT"}


@pytest.mark.parametrize(
    ("written", "version"),
    [
        ("version: 1.10", "1.10.0"),
        ("version: v2", "2.0.0"),
        ("version: 1.2.3+build5", "1.2.3"),
        ("version: 1.0.0-01", "0.1.0"),
        ("version: 367cb6a", "0.1.0"),
        ("version: 9.0.0\nmetadata: {version: '1.0'}", "1.0.0"),
    ],
)
def test_versions(written, version):
    assert load(HEAD + written).manifest.version == version


def test_an_unquoted_colon_does_not_change_the_other_keys():
    front = "name: forms # short\ndescription: Use when: a form\n  is empty\nmetadata: {version: 2}"
    manifest = load(front).manifest
    assert (manifest.name, manifest.version) == ("forms", "2.0.0")
    assert manifest.description == "Use when: a form is empty"


@pytest.mark.parametrize(
    "text", ["[TODO: fill in]", '"Forms" or "fields"', "Use for form #12 only", "*Any* form"]
)
@pytest.mark.parametrize("gap", [" ", "\n  "])
def test_a_description_is_text_whatever_yaml_would_make_of_it(text, gap):
    manifest = load(f"description:{gap}{text}\nmetadata:\n  note: a: b\n  version: 2").manifest
    assert (manifest.description, manifest.version) == (text, "2.0.0")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_line_ends(newline):
    raw = f"---\n{HEAD}---\nBody\n".replace("\n", newline).encode("utf-8-sig")
    assert load_package("skills/a", {"SKILL.md": raw}).manifest == load(HEAD).manifest


def test_front_matter_that_is_never_closed():
    with pytest.raises(InvalidFile, match="never closed"):
        load_package("skills/a", {"SKILL.md": f"---\n{HEAD}# Forms".encode()})


def test_the_folder_names_a_skill_that_does_not():
    assert load("description: Use for forms.").manifest.name == "fill-forms"


def test_skill_yaml_wins_over_skill_md():
    manifest = load(HEAD + "version: 1.0.0", **{"skill.yaml": b"version: 1.1.0\ntier: L2"}).manifest
    assert (manifest.name, manifest.version, manifest.tier) == ("fill-forms", "1.1.0", "L2")


def test_a_fault_is_shown_in_the_file_that_has_it():
    with pytest.raises(InvalidFile) as caught:
        load("name: a\ndescription: ''", **{"skill.yaml": b"tier: L9"})
    places = [(problem.file, problem.line) for problem in caught.value.problems]
    assert places == [("skills/Fill Forms/skill.yaml", 1), ("skills/Fill Forms/SKILL.md", 3)]


def test_a_duplicate_key_has_its_line_in_the_whole_file():
    with pytest.raises(InvalidFile, match=r"SKILL.md:4: duplicate key 'name'"):
        load(HEAD + "name: other")
    with pytest.raises(InvalidFile, match=r"SKILL.md:4: duplicate key 'Name'"):
        load(HEAD + "Name: other")
