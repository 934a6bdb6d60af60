import re
import runpy
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from skillramp.core import limits
from skillramp.core.formats import validation

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
LIMITS = set(filter(str.isupper, vars(limits)))


def text(file):
    return file.read_text(encoding="utf-8")


def tokens(page):
    return MarkdownIt("gfm-like", {"linkify": False}).parse(text(page))


def anchors(page):
    found = tokens(page)
    titles = (found[n + 1].content for n, each in enumerate(found) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def source_code():
    return "".join(map(text, ROOT.glob("src/**/*.py")))


@pytest.mark.parametrize("page", ["reference", "rules"])
def test_a_generated_page_is_current(page):
    generator = runpy.run_path(str(ROOT / f"docs/{page}.py"))
    assert text(ROOT / f"docs/{page}.md") == generator["reference"]()


def test_every_limit_shows_in_the_reference(monkeypatch):
    rows = runpy.run_path(str(ROOT / "docs/reference.py"))["limit_rows"]
    for name in LIMITS:
        with monkeypatch.context() as patch:
            patch.setattr(limits, name, 987_654_323)
            assert "987,654,323" in str(list(rows())), name


def test_the_source_uses_every_limit():
    assert set(re.findall(r"\blimits\.([A-Z_]+)\b", source_code())) == LIMITS


def test_no_limit_that_users_meet_stands_in_another_module():
    unseen_by_users = [
        "MAX_OPTIONS",
        "MAX_PARAMETERS",  # a warning, which docs/rules.md has
        "MAX_RECENT",
        "MAX_REST_S",
        "MAX_SETTLE_S",
        "MAX_TRACKED_PATHS",
    ]
    elsewhere = re.findall(r"^(MAX_\w+)(?::.+)? = ", source_code(), re.MULTILINE)
    assert sorted(elsewhere) == unseen_by_users, "move each new limit to limits.py"


def test_the_schema_limits_a_skills_name_as_the_reference_says():
    pattern = validation.schema("skill")["properties"]["name"]["pattern"]
    longest = "a" * limits.SKILL_NAME_CHARS
    assert re.search(pattern, longest)
    assert not re.search(pattern, longest + "a")


def test_every_variable_is_in_the_reference():
    variable = re.compile(r"SKILLRAMP_[A-Z_]+")
    assert set(variable.findall(source_code())) == set(
        variable.findall(text(ROOT / "docs/reference.md"))
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    inline = (child for each in tokens(page) for child in each.children or ())
    targets = (each.attrs.get("href") or each.attrs.get("src") for each in inline)
    for target in (each for each in targets if each and "://" not in each):
        path, _, anchor = target.partition("#")
        file = page.parent / path if path else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), target


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\((docs/[\w/-]+\.md)", text(ROOT / "README.md")))
    assert listed == {page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")}
