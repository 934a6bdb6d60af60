"""The manifest and package-files rules."""

import pytest

from tests.review.honest import FOLDER, ORDER_ID

HEAD = "name: query_order\ndescription: Use when asked.\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (HEAD + "version: [1\n", 3, "broken YAML"),
        (HEAD + "version: 1.10\n", 3, "three parts"),
        (HEAD + "version: 1.0.0\nname: again\n", 4, "duplicate key"),
        (HEAD + "version: 1.0.0\nkeyword: [a]\n", 4, "unknown key"),
    ],
)
def test_a_manifest_that_does_not_load_is_one_finding(author, text, line, cause):
    author.skill()
    author.market.write(f"{FOLDER}/skill.yaml", text)
    [finding] = [f for f in author.report().findings if f.severity == "error"]
    assert (finding.rule, finding.skill, finding.line) == ("manifest", "query_order", line)
    assert cause in finding.message


def test_a_skill_already_broken_on_the_base_blocks_nobody_else(author):
    author.market.write("skills/find_broken/skill.yaml", "name: [")
    author.market.commit()
    author.skill()
    assert author.errors("manifest") == []
    assert author.errors("manifest", everything=True)


def _huge(folder):
    with (folder / "data.bin").open("wb") as file:
        file.truncate(1 << 34)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "link").symlink_to("run.py"), "symlink"),
        (lambda folder: (folder.parent / "link").symlink_to(folder), "symlink"),
        (_huge, "too large"),
        (lambda folder: (folder / "run.py").unlink(), "needs run.py"),
        (lambda folder: (folder / "skill.yaml").unlink(), "no skill.yaml"),
        (lambda folder: (folder / "fast.pyc").write_bytes(b"\0"), "compiled"),
    ],
)
def test_files_that_a_release_cannot_hold(author, spoil, cause):
    spoil(author.market.root / author.skill())
    [finding] = [f for f in author.report().findings if f.severity == "error"]
    assert finding.rule == "package-files"
    assert cause in finding.message


def test_a_repository_within_a_skill(author):
    author.market.git("init", "-q", f"{author.skill()}/vendor")
    assert author.errors("package-files") == ["a submodule cannot be part of a skill"]


def test_notes_beside_skills_are_not_strays(author):
    author.skill()
    for path in ("README.md", "shop/LICENSE", "empty/.gitkeep", "planned/README.md"):
        author.market.write(f"skills/{path}", "")
    assert author.report("package-files").findings == ()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("catalog/catalog.yaml", "titel: Acme\n"),
        ("review/policy.yaml", "coverage: {L2: 0.8}\n"),
        ("review/policy.yml", "naming: verb_first\n"),
    ],
)
def test_settings_are_reviewed_too(author, path, text):
    author.market.write(path, text)
    assert author.failed_rules() == {"manifest"}


@pytest.mark.parametrize(
    ("name", "field", "cause"),
    [
        ("orderId", ORDER_ID, "snake case"),
        ("weight", {"type": "string", "example": "5 kg"}, "unit"),
        ("price", {"type": "string", "example": "100元"}, "unit"),
        ("day", {"type": "string", "example": "01/31/2025"}, "ISO 8601"),
        ("day", {"type": "string", "format": "DD/MM/YYYY"}, "ISO 8601"),
        ("size", {"type": "integer", "maximum": 5, "default": 9}, "does not fit"),
        ("code", {"pattern": "^(a|aa)+$", "example": "a" * 90 + "!"}, "takes too long to match"),
    ],
)
def test_awkward_parameters_warn(author, name, field, cause):
    fine = {"type": "string", "format": "YYYY-MM-DD", "example": "2025-01-31"}
    author.skill(parameters={name: field, "since": fine})
    [warning] = author.warnings("manifest")
    assert cause in warning
