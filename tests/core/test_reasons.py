"""Every reason code has a sentence in each language."""

import re
import string
import tomllib
from collections import Counter
from pathlib import Path

import msgspec

from skillramp.core import reasons
from skillramp.core.reasons import Reason, joined, reason, sentences

FOLDER = Path(reasons.__file__).parent


def fields(template):
    return {name for _, name, _, _ in string.Formatter().parse(template) if name}


def test_each_code_has_both_languages_and_is_defined_once():
    codes = Counter(
        c for file in FOLDER.glob("*.toml") for c in tomllib.loads(file.read_text("utf-8"))
    )
    assert [code for code, count in codes.items() if count > 1] == []
    for code, texts in sentences().items():
        assert texts.keys() == {"en", "zh"}, code
        assert fields(texts["zh"]) <= fields(texts["en"]), code


def test_each_code_that_the_source_names_has_a_sentence():
    source = "".join(file.read_text("utf-8") for file in FOLDER.parents[1].rglob("*.py"))
    named = set(re.findall(r'(?:\breason|\.about)\(\s*"(\w+)"', source))
    assert len(named) > 50
    assert named - sentences().keys() == set()


def test_a_stored_reason_renders_as_before_and_a_persons_words_stay_text():
    why = reason("by_operator", text="{name} 50%; 例行", actor="ops")
    paused = joined(reason("paused", name="a", version="1.1.0", percent=5, why=why), None)
    stored = msgspec.json.decode(msgspec.json.encode(paused), type=Reason)
    assert stored == paused
    assert str(stored) == "a 1.1.0 paused at 5%: {name} 50%; 例行 (by ops)"
    assert stored.render("zh") == "a 1.1.0 已在 5% 暂停：{name} 50%; 例行（操作人：ops）"
