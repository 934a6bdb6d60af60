import re
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillramp.core.skill.schema_patterns import fault, matches

pytestmark = pytest.mark.lowest_versions


@pytest.mark.parametrize(
    ("pattern", "fitting", "other"),
    [
        (r"^\p{L}+$", "Zoë周报", "R2"),
        (r"^[\p{Script=Han}\P{L}]+$", "周 1", "a"),
        (r"^(?<year>\d{4})-\k<year>$", "2024-2024", "2024-2025"),
        (r"^\u{1F600}\cJ", "😀\n", "😀"),
        (r"^[\w-.]+$", "a-b.c", "a,b"),
        (r"^a[^]b$", "a\nb", "ab"),
        (r"(?<=^a+)b", "aab", "cab"),
        # These are as Python reads them, and not as the library that matches them would.
        (r"^\w+$", "周报①", "e\u0301"),
        (r"^[^\W_]+$", "a²", "a_"),
        (r"^\s$", "\x1c", "a"),
        (r"(?a)^\w+$", "abc", "周报"),
        (r"^[[:alpha:]]$", "a]", "b"),
        (r"^a{e}$", "a{e}", "b"),
        (r"^[a&&b]$", "&", "c"),
        (r"(?i)^ß$", "ẞ", "ss"),
        ("(?x) ^ a  # a [comment\n [ #] $", "a#", "a"),
    ],
)
def test_a_pattern_of_either_language_means_what_it_says(pattern, fitting, other):
    assert fault(pattern) is None
    assert (matches(pattern, fitting), matches(pattern, other)) == (True, False)


@pytest.mark.parametrize(
    "pattern", ["(", "[a", "[z-a]", r"\p{Nothing}", r"\h", "(?R)", "a\\", r"\u{110000}", "a**"]
)
def test_what_neither_language_reads_has_a_fault(pattern):
    assert fault(pattern)


PIECES = [
    *"ab-^$[]()|*+?{}.,&#: 1",
    *(r"\w", r"\W", r"\s", r"\S", r"\b", r"\d", r"\]", r"\\", r"\x61", r"\Z"),
    *("[^", "{1}", "{,2}", "{d}", "(?:", "(?=", "(?<!", "(?i:", "(?x:", "[a-", "b]"),
]
TEXTS = ["a", "ab", "B1", "a b", "²", "e\u0301", "\x1c", "-", "]", "[", "a{d}", "&", "\\", "a\n"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_a_pattern_that_python_reads_keeps_its_meaning(pattern):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expected = [bool(re.search(pattern, text)) for text in TEXTS]
        except re.error:
            fault(pattern)  # it must not raise
            return
        assert fault(pattern) is None
        assert [matches(pattern, text) for text in TEXTS] == expected
