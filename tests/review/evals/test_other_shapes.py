"""Eval files as other tools and collections write them."""

import json

import pytest

from skillramp.core.checks import Check, first_failure
from skillramp.core.errors import InvalidFile
from skillramp.core.formats.documents import Document
from skillramp.review.evals.assertions import read_assertion
from tests.review.evals.notes import FOLDER

CASE = {
    "id": "notes-001",
    "question": "写说明",
    "expected_skill": "write-notes",
    "expected_script": None,
    "ground_truth": "Notes with a greeting",
    "expected_behavior": ["Puts breaking changes first"],
}
USING = "ls .agents/skills/*/SKILL.md >&2; echo Notes"


def run(notes, data, agent, judge="echo PASS", **options):
    notes.write(evals=None)
    (notes.market.root / FOLDER / "tests/evals.json").unlink(missing_ok=True)
    text = json.dumps(data, indent=1, ensure_ascii=False)
    notes.market.write(f"{FOLDER}/evals/evals.json", "\ufeff" + text.replace("\n", "\r\n"))
    notes.market.commit()
    return notes.evaluate("write-notes", "--judge", judge, agent=agent, **options)


@pytest.mark.parametrize("data", [[CASE], {"skill": "write-notes", "cases": [CASE]}])
def test_a_list_or_cases_of_questions_is_run_as_written(notes, tmp_path, data):
    skill = run(notes, data, USING, f"cat > {tmp_path}/asked-$$; echo PASS")
    [result], asked = skill["evals"], next(tmp_path.glob("asked-*")).read_text()
    assert (result["id"], result["prompt"], result["head"]["passed"]) == ("notes-001", "写说明", 3)
    assert "Puts breaking changes first" in asked and "Notes with a greeting" in asked


@pytest.mark.parametrize(("agent", "passed"), [(USING, [3, 0]), ("echo Notes", [3, 3])])
def test_expected_skill_is_tested_where_the_agent_tells(notes, agent, passed):
    skill = run(notes, [CASE, CASE | {"id": 2, "expected_skill": None}], agent)
    assert [each["head"]["passed"] for each in skill["evals"]] == passed


def test_an_assertion_that_is_a_check_does_not_go_to_the_judge(notes):
    tidy = {"name": "tidy", "type": "not_contains", "value": "TODO"}
    evals = [{"prompt": "Go", "assertions": [tidy]}, {"prompt": "On", "assertions": ["Polite"]}]
    first = run(notes, {"evals": evals}, "echo TODO")["evals"][0]
    assert (first["head"]["passed"], first["failure"]) == (0, "the answer contains 'TODO'")


def test_a_fault_in_a_bare_list_has_its_line(notes):
    reason = run(notes, [CASE, CASE | {"expected_behavior": 7}], USING, exit_code=2)["reason"]
    assert "evals.json:18: " in reason and "expected_behavior" in reason


def read(assertion):
    return read_assertion(Document("evals.json", {}), (), assertion)


@pytest.mark.parametrize(
    ("assertion", "passing", "failing"),
    [
        ({"type": "contains", "value": "a.c"}, "a.c", "abc"),
        ({"type": "Not-Contains", "values": ["TODO", 42]}, "todo", "42"),
        ({"name": "n", "check": "content_contains", "pattern": "Fixed|Added"}, "Added", "Gone"),
        ({"check": "content_contains", "pattern": "f(x) + 1"}, "y = f(x) + 1", "f"),
        ({"check": "content_contains", "pattern": "print("}, "print(1)", "print"),
        ({"type": "icontains", "value": "paris"}, "PARIS", "Rome"),
        ({"type": "not_contains", "value": "todo", "case_sensitive": False}, "done", "TODO"),
        ({"type": "contains_all", "values": ["甲", "乙"]}, "乙甲", "甲"),
        ({"type": "contains_any", "values": ["甲", "乙"]}, "乙", "丙"),
        ({"type": "regex", "pattern": r"^\d+$", "description": "A number"}, "It is\n42", "4a"),
        ({"type": "not_regex", "value": r"\d"}, "none", "1"),
        ({"type": "equals", "value": "42"}, "42\n", "42\n43"),
        ({"type": "starts-with", "value": "# "}, "# Notes", "Notes\n# One"),
    ],
)
def test_an_assertion_is_the_check_that_it_names(tmp_path, assertion, passing, failing):
    assert not first_failure(read(assertion), passing, tmp_path)
    assert first_failure(read(assertion), failing, tmp_path)


@pytest.mark.parametrize(
    ("assertion", "meaning"),
    [
        ({"type": "file_exists", "path": "./a.md"}, [Check(file="a.md")]),
        (
            {"type": "file_contains", "path": "a.md", "value": "x"},
            [Check(file="a.md", contains="x")],
        ),
        ({"name": "tone", "text": "It is polite", "type": "quality"}, "It is polite"),
        ({"name": "tone", "type": "llm-rubric", "value": "It is polite"}, "It is polite"),
        ({"name": "tone", "check": "It is polite"}, "It is polite"),
        ({"check": "语气礼貌"}, "语气礼貌"),
    ],
)
def test_an_assertion_about_a_file_or_for_the_judge(assertion, meaning):
    assert read(assertion) == meaning


@pytest.mark.parametrize(
    ("assertion", "named"),
    [
        ({"name": "short", "type": "max_words", "value": 12}, "'max_words' cannot be run"),
        ({"type": "contains", "value": "a", "negate": True}, "'negate'"),
        ({"name": "tidy", "type": "not_contains"}, "`not_contains` assertion has no `value`"),
        ({"name": "tidy", "value": "TODO"}, "no `type`"),
        ({"name": "tidy", "not_contains": "TODO"}, "under `checks`"),
        ({"type": "file_contains", "value": "a"}, "no `path`"),
        ({"type": "file_exists", "path": "*.md"}, "no wildcard"),
        ({"type": "file_exists", "path": "../a"}, "not a path inside"),
        ({"type": "regex", "value": "("}, "regular expression"),
    ],
)
def test_an_assertion_that_cannot_be_honoured_is_refused_by_name(assertion, named):
    with pytest.raises(InvalidFile, match=named):
        read(assertion)
