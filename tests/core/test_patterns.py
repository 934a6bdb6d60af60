import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillramp.core import patterns

pytestmark = pytest.mark.lowest_versions

ENDLESS = "^(a|aa)+$", "a" * 90 + "!"


def test_a_search_finds_a_match_anywhere_and_lines_only_when_asked():
    assert patterns.search(r"\p{Han}+", "a 周报")
    assert not patterns.search("^b$", "a\nb\nc")
    assert patterns.search("^b$", "a\nb\nc", multiline=True)


def test_an_endless_search_is_stopped_in_any_thread():
    with ThreadPoolExecutor(1) as pool, pytest.raises(patterns.TooSlow, match=r"\(a\|aa\)"):
        pool.submit(patterns.search, *ENDLESS, seconds=0.02).result()


def test_searches_in_one_block_share_its_limit():
    with patterns.shared_limit(0.02):
        with pytest.raises(patterns.TooSlow), patterns.shared_limit(3600):
            for _ in range(1_000_000):
                assert not patterns.search("^(a|aa)+$", "a" * 12 + "!")
        with pytest.raises(patterns.TooSlow):
            patterns.search("a", "a")
    assert patterns.search("a", "a")


@pytest.mark.parametrize(
    "pattern",
    [
        "a{9999999999}",
        "(a{1000}){1000}",
        "(a{1000}[)]){1000}",
        "(a{1000}[[:alpha:](]){1000}",
        "(a{1000})(?#note){1000}",
        "(?x)(a{1000} # (\n) {1 000}",
        "(b" * 40 + "a" + ")+" * 40,
    ],
)
def test_a_pattern_that_would_fill_the_memory_is_refused(pattern):
    assert "100,000 repeats" in patterns.fault(pattern)


@pytest.mark.parametrize("pattern", ["(", "a)", "[a", "*", "(?V0)(?V1)", "(" * 5000 + ")" * 5000])
def test_a_broken_pattern_has_a_fault(pattern):
    assert patterns.fault(pattern)


@pytest.mark.parametrize("pattern", ["", "^.{1,5000000}$", "|".join(["([0-9a-f]{4}:){7}"] * 20)])
def test_counts_that_do_not_multiply_are_fine(pattern):
    assert patterns.fault(pattern) is None


def test_importing_the_module_loads_no_library():
    code = "import sys, skillramp.core.patterns; sys.exit('regex' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
