"""The test-coverage rule."""

import pytest

from skillramp.review.policy import POLICY_FILE
from tests.review.honest import CASES, CODE, FOLDER, L3, TODAY

UNUSED = "\n\ndef refund(order):\n    if order:\n        order -= 1\n    return order\n"


@pytest.mark.lowest_versions
def test_low_coverage_fails_only_under_its_rule_and_names_the_lines(author):
    author.skill(code=CODE + UNUSED)
    assert author.failed_rules() == {"test-coverage"}
    [finding] = author.report("test-coverage").findings
    assert (finding.file, finding.line) == (f"{FOLDER}/run.py", 11)
    assert finding.message == "coverage is 61.5%, and L2 needs 80%; missed: run.py lines 11-13"


@pytest.mark.parametrize(
    "files",
    [
        {"run.py": CODE + UNUSED.replace("(order):", "(order):  # pragma: no cover")},
        {"run.py": CODE + UNUSED, ".coveragerc": "[report]\nexclude_lines = def refund\n"},
        {"lib/never imported.py": UNUSED},
        {"lib/.hidden/[a]*.py": UNUSED},
        {"old.py": "print 'not Python 3'\n"},
    ],
)
def test_nothing_is_left_out(author, files):
    author.skill()
    for path, text in files.items():
        author.market.write(f"{FOLDER}/{path}", text)
    assert len(author.errors("test-coverage")) == 1


@pytest.mark.lowest_versions
def test_branches_count_even_where_every_line_ran(author):
    branches = "".join(f"    if params:  # pragma: no branch\n        x = {n}\n" for n in range(3))
    author.skill(code=CODE.replace("(params):\n", f"(params):\n{branches}"), **L3)
    [error] = author.errors("test-coverage")
    assert error.endswith("L3 needs 90%; missed: run.py a branch at 5, 7, 9")


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("assert refund(1) == refund(0)", True),
        ("same(refund(1), refund(0))", True),
        ("refund(1), refund(0)", False),
        ("refund(1), refund(0); assert True", False),
    ],
)
def test_a_pytest_file_counts_if_it_asserts(author, body, counts):
    author.skill(code=CODE + UNUSED)
    test = f"from run import refund\ndef same(a, b): assert a == b\ndef test_it(): {body}\n"
    author.market.write(f"{FOLDER}/tests/test_refund.py", test)
    assert author.report("tests", "test-coverage").passed == counts


def test_the_sample_call_adds_no_coverage(author):
    code = CODE.replace(
        "    return", "    if params['order_id'] == 'A7':\n        refund(1)\n    return"
    )
    author.skill(code=code + UNUSED, sample_call={"order_id": "A7"})
    assert "lines 8, 13-15" in author.errors("test-coverage")[0]


def test_the_base_sets_the_figure(author):
    author.market.write(POLICY_FILE, "coverage: {L2: 60}\n")
    author.skill(code=CODE + UNUSED)
    assert author.errors("test-coverage")
    author.market.commit()
    assert author.errors("test-coverage", everything=True) == []


def test_an_exception_to_tests_does_not_excuse_coverage(author):
    entry = {"rule": "tests", "skill": "query_order", "reason": "Soon.", "expires": TODAY}
    author.market.write(POLICY_FILE, {"exceptions": [entry]})
    author.market.commit()
    author.skill(cases=CASES[:2])
    assert author.failed_rules() == {"test-coverage"}


def test_instructions_need_coverage_only_for_python(author):
    author.market.write(f"{author.skill(code=None, cases=None)}/SKILL.md", "Ask for the number.")
    assert author.report("tests", "test-coverage").findings == ()
    author.market.write(f"{FOLDER}/scripts/refund.py", UNUSED)
    assert author.failed_rules() == {"test-coverage"}
