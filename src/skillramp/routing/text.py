"""Turns text into comparable words, in English, Chinese and both mixed."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

# Han, kana and hangul: scripts whose words cannot be found by their spaces.
CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_WORD = re.compile(f"[{CJK}]|[^\\W_{CJK}]+")
_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()


def fold(phrase: str) -> tuple[str, ...]:
    """The phrase's words, without their width, case, punctuation and English endings."""
    words = _WORD.findall(unicodedata.normalize("NFKC", phrase).casefold())
    return tuple(map(_stem, words))


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))
