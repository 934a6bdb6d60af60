"""English and Simplified Chinese."""

import re
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

from skillramp.catalog import site
from skillramp.catalog.site.language import LOCALES
from tests.catalog.site.shop import CHINESE, read, text, texts, write_query_order
from tests.support.catalog import call

FOLDER = Path(site.__file__).parent
SOURCES = [("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")]


def first(message):
    return message if isinstance(message, str) else message[0]


def holes(message):
    return sorted(re.findall(r"%(?:\(\w+\)s|.|$)|`", message))


@pytest.mark.parametrize("locale", set(LOCALES.values()) - {"en"})
def test_every_message_is_translated_and_no_translation_is_stale(locale):
    found = extract_from_dir(FOLDER, SOURCES, {"**.html": {"silent": "false"}})
    used = {first(message) for _, _, message, *_ in found}
    with (FOLDER / "locale" / f"{locale}.po").open("rb") as file:
        catalog = read_po(file, abort_invalid=True)
    done = {
        first(m.id): first(m.string) for m in catalog if m.id and first(m.string) and not m.fuzzy
    }

    assert used - done.keys() == set(), f"add these to {locale}.po"
    assert done.keys() - used == set(), f"remove these from {locale}.po"
    for message, translation in done.items():
        assert holes(translation) == holes(message), message


@pytest.mark.parametrize(
    ("preference", "lang", "heading"),
    [
        ("zh-CN,zh;q=0.9,en;q=0.8", "zh-Hans", "查找技能"),
        ("ZH-hans-SG", "zh-Hans", "查找技能"),
        ("fr,en;q=0.2,zh;q=0.5", "zh-Hans", "查找技能"),
        ("en-GB,zh;q=0.5", "en", "Find a skill"),
        ("zh;q=0", "en", "Find a skill"),
        (";;;q=x", "en", "Find a skill"),
    ],
)
def test_the_browser_chooses_the_language(window, preference, lang, heading):
    page = read(window, "/", headers={"Accept-Language": preference})
    assert (page.html["lang"], text(page, "h1")) == (lang, heading)


@pytest.mark.lowest_versions
def test_the_controller_speaks_chinese_through_a_rollouts_life(shop, market):
    said = set()

    def look():
        page = read(shop, "/rollouts/query_order", headers=CHINESE)
        for command in page.select("main code"):
            command.decompose()
        said.update(texts(page, "#verdict p, #history li p:first-child"))

    for action in ("pause", "resume", "rollback", "start"):
        look()
        shop.steer(action, reason="例行; 检查")
    look()
    on_canary = [f"n{n}" for n in range(60) if shop.resolve(f"n{n}")["arm"] == "canary"]
    shop.report(
        *(call(f"n{n}", code="TIMEOUT" if f"n{n}" in on_canary else None) for n in range(60))
    )
    shop.tick(60)
    look()
    write_query_order(market, "1.2.0")
    shop.publish()
    shop.tick(15 * 86400)
    look()
    shop.steer("promote", reason="例行")
    look()

    assert "query_order 1.1.0 已在 50% 暂停：例行; 检查（操作人：operator）。" in said
    assert len(said) > 20
    for sentence in said:
        assert not re.search(r"\b[A-Za-z]{2,} [a-z]{2,}\b", sentence.partition("git ")[0]), sentence
