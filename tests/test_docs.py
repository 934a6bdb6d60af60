import re
import runpy
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def text(file):
    return file.read_text(encoding="utf-8")


def tokens(page):
    return MarkdownIt("gfm-like", {"linkify": False}).parse(text(page))


def anchors(page):
    found = tokens(page)
    titles = (found[n + 1].content for n, each in enumerate(found) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_reference_is_current():
    generator = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert text(ROOT / "docs/reference.md") == generator["reference"]()


def test_every_limit_is_in_the_reference():
    unseen_by_users = {
        "catalog.sessions.MAX_RECENT",
        "client.shadow.field_names.MAX_TRACKED_PATHS",
        "client.shadow.queue.MAX_REST_S",
        "review.rules.description.MAX_PARAMETERS",  # a warning, which docs/rules.md has
        "review.testing.generated_calls.MAX_OPTIONS",
        "rollout.outages.MAX_SETTLE_S",
    }
    source = ROOT / "src/skillramp"
    constants = {
        ".".join([*file.relative_to(source).with_suffix("").parts, name])
        for file in source.rglob("*.py")
        for name in re.findall(r"^(MAX_\w+) = ", text(file), re.MULTILINE)
    }
    listed = set(re.findall(r"\{([\w.]+)", text(ROOT / "docs/limits.toml")))
    assert constants - listed == unseen_by_users, "add each new limit to docs/limits.toml"


def test_every_variable_is_in_the_reference():
    source = "".join(map(text, ROOT.glob("src/**/*.py")))
    variable = re.compile(r"SKILLRAMP_[A-Z_]+")
    assert set(variable.findall(source)) == set(variable.findall(text(ROOT / "docs/reference.md")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    inline = (child for each in tokens(page) for child in each.children or ())
    targets = (each.attrs.get("href") or each.attrs.get("src") for each in inline)
    for target in (each for each in targets if each and "://" not in each):
        path, _, anchor = target.partition("#")
        file = page.parent / path if path else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), target


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", text(ROOT / "README.md")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}
