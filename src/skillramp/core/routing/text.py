"""Turns text into comparable words, in English, Chinese and both mixed."""

import re
import threading
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

import Stemmer

# Han, kana and hangul: scripts whose words cannot be found by their spaces.
CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_WORD = re.compile(f"[^\\W_{CJK}]+|[{CJK}]")
_ASCII_WORD = re.compile("[a-z0-9]+")
_CJK = re.compile(f"[{CJK}]")
_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()

# Words that fit any subject, among them the "Use when the user asks" of a description.
FILLER = """
    a about after again all also am an and any anything are as ask at be because been before being
    both but by can could d did do does doing don each every for from get give had has have he help
    her here him his how i if in into is it its just know let like ll m may me might more most much
    must my need no not now of on one only or other our out over please re s shall she should skill
    so some someone something such t tell than thank that the their them then there these they this
    those to too up us use user ve very want was we were what when where whether which while who
    why will with would yet you your
    的 了 吗 呢 吧 啊 呀 我 你 您 他 她 它 们 是 在 有 和 与 或 这 那 哪 个 些 什 么 怎 样 请 帮
    给 把 被 要 想 能 可 以 就 都 也 还 不 没 下 为 当 用 使
""".split()  # noqa: SIM905
_FILLER_STEMS = frozenset(_stemmer.stemWords(FILLER))


def split(text: str) -> list[str]:
    """Returns the words, ignoring width, case and punctuation. A Chinese character is one word."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def fold(text: str) -> tuple[str, ...]:
    """Returns the words' stems, ignoring width, case and punctuation."""
    return tuple([word_of(word).stem for word in split(text)])


class Word(NamedTuple):
    """All that the router asks about a word, so that a request costs one lookup for each."""

    text: str
    stem: str
    term: int  # a hash of the stem, and never 0
    is_content: bool  # it is neither filler nor a small number
    is_cjk: bool
    size: float  # a Chinese character counts as half a word, since most words have two


@lru_cache(maxsize=1 << 16)
def word_of(text: str) -> Word:
    with _stemmer_lock:
        root = _stemmer.stemWord(text)
    # A number of 100 or more, such as 404, is often a name.
    is_small = (text.isdecimal() and len(text) <= 2) or text in "零一二两三四五六七八九十"
    # Small numbers share a hash, so "timer for 5" finds "timer for 10".
    term = crc32(b"0" if is_small else root.encode()) + 1
    is_content, cjk = not is_small and root not in _FILLER_STEMS, is_cjk(text)
    return Word(text, root, term, is_content, cjk, 0.5 if cjk else 1)


def stem(word: str) -> str:
    return word_of(word).stem


def in_runs(chosen: Sequence[str], words: Sequence[str]) -> tuple[str, ...]:
    """Returns the chosen words, joining Chinese characters that are adjacent in `words`."""
    if not _CJK.search("".join(chosen)):
        return tuple(chosen)
    pieces = {word: word if is_cjk(word) else f" {word} " for word in chosen}
    return tuple(dict.fromkeys("".join([pieces.get(word, " ") for word in words]).split()))


def without_cjk(words: Sequence[str]) -> str:
    line = " ".join(words)
    return line if line.isascii() else " ".join(_CJK.sub("", line).split())


def is_cjk(word: str) -> bool:
    return word >= "\u3040" and _CJK.match(word) is not None


def is_content_word(word: str) -> bool:
    return word_of(word).is_content


@lru_cache(maxsize=1 << 14)
def phrase(text: str) -> str:
    """Returns the stems with spaces around each, so that `in` finds only whole words."""
    return f" {' '.join(fold(text))} "


def subject(text: str) -> frozenset[str]:
    """Returns the stems of the text's content words, without identifiers such as A1001."""
    return frozenset(stem(word) for word in split(text) if word.isalpha() and is_content_word(word))


def word_count(words: Iterable[str]) -> float:
    """Counts words. A Chinese character counts as half, since most words have two."""
    return sum(0.5 if is_cjk(word) else 1 for word in words)
