import json

import pytest

from skillramp.core import limits
from skillramp.core.errors import InvalidFile
from skillramp.core.formats import validation
from skillramp.core.formats.documents import read_json, read_yaml
from skillramp.core.settings import read_settings
from skillramp.core.skill.cases import read_cases

ALIAS_BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
LONG_KEY_BOMB = f"a: &a\n  ? {'k' * 400_000}\n  : 1\nb: [{'*a, ' * 5000}]\n"


def refusal(read, content):
    with pytest.raises(InvalidFile) as caught:
        read(content.encode() if isinstance(content, str) else content, "file")
    (problem,) = caught.value.problems
    assert problem.help
    return problem.line, problem.message


BAD_YAML = {
    "open bracket": ("a: 1\nb: [1, 2\nc: 3\n", 3, "broken YAML"),
    "open at the end": ("a: 1\nb: [\n", 2, "broken YAML"),
    "tab": ("a:\n\tb: 1\n", 2, "broken YAML"),
    "duplicate key": ("a: 1\nb: 2\na: 3\n", 3, "duplicate key 'a', first given on line 1"),
    "two documents": ("a: 1\n---\nb: 2\n", 2, "a second YAML document"),
    "star": ("a: 1\nb: *bold\n", 2, "has no anchor"),
    "tag": ("a: 1\nb: !important note\n", 2, "YAML tag"),
    "python tag": ("a: !!python/name:os.getcwd\n", 1, "YAML tag"),
    "tag that is not UTF-8": ("a: !%ED%A0%80 x\n", 1, "UTF-8"),
    "NUL": ('a: 1\nb: "x\\0"\n', 2, "NUL"),
    "no-break space": ("a:\n  b:\n  \xa0\xa0c: 1\n", 3, "U+00A0"),
    "ideographic space": ("a:\n\u3000b: 1\n", 2, "U+3000"),
    "GBK": ("a: 1\nb: 查询订单\n".encode("gbk"), 2, "not UTF-8"),
    "number sign": ("a: 1\nb: Where is order #1001?\n", 2, "ends this text at the `#`"),
    "uneven list": ("a:\n - b\n   - c\n", 2, "'b - c' is read as one entry"),
    "template": ("a: 1\nb: {{ name }}\n", 2, "a key must be text"),
    "alias bomb": (ALIAS_BOMB, 6, "expands to more than"),
    "alias bomb of keys": (LONG_KEY_BOMB, 4, "expands to more than"),
    "own alias": ("a: &a [*a]\n", 1, "has no anchor"),
    "deep": ("- " * 100_000, 1, "nested more than 32"),
    "huge": ("#" * (limits.DOCUMENT_BYTES + 1), 1, "over 1 MiB"),
}
BAD_JSON = {
    "trailing comma": ('[\n{"a": 1,}\n]', 2, "broken JSON"),
    "comment": ("[\n// none\n]", 2, "broken JSON"),
    "empty": ("", 1, "broken JSON"),
    "duplicate key": ('{\n"a": "\\uD83D\\uDE00",\n"\\u0061": 2}', 3, "duplicate key 'a'"),
    "NaN": ("[\nNaN]", 2, "NaN is not a JSON value"),
    "overflow": ("[\n1e999]", 2, "1e999 is not a JSON value"),
    "half a character": ('[\n"\\ud83d"]', 2, "is not a JSON value"),
    "deep": ('{"\x7f": ' + "[" * 500 + "]" * 500 + "}", 1, "nested more than 32"),
    "deeper": ("[" * 500_000, 1, "nested too deeply"),
    "Latin-1": ('[\n"café"]'.encode("latin-1"), 2, "not UTF-8"),
}


@pytest.mark.lowest_versions
@pytest.mark.parametrize(("content", "line", "cause"), BAD_YAML.values(), ids=BAD_YAML)
def test_bad_yaml_is_refused_at_its_line(content, line, cause):
    found, message = refusal(read_yaml, content)
    assert (found, cause in message) == (line, True), message


@pytest.mark.parametrize(("content", "line", "cause"), BAD_JSON.values(), ids=BAD_JSON)
def test_bad_json_is_refused_at_its_line(content, line, cause):
    found, message = refusal(read_json, content)
    assert (found, cause in message) == (line, True), message


@pytest.mark.parametrize(
    ("line", "cause"),
    [("\tb: 2", "a tab"), ("```", "fence"), ("b：2", "full-width"), ("b:\xa02", "not an ordinary")],
)
@pytest.mark.parametrize("before", ["", "a: 1\n"])
def test_a_slip_that_is_hard_to_see_is_named(before, line, cause):
    with pytest.raises(InvalidFile) as caught:
        read_yaml(f"{before}{line}\nc: 3\n".encode(), "file")
    (problem,) = caught.value.problems
    assert (problem.line, cause in problem.help) == (2 if before else 1, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("```json\n[]\n```", "fence"),
        ('[{"a": 1},]', "comma after the last"),
        ("[1, // one\n2]", "no comments"),
        ("[{'a': 1}]", "double quotes"),
        ("[1，2]", "full-width"),
        ("[True]", "write true"),
    ],
)
def test_a_slip_in_json_is_named(text, cause):
    with pytest.raises(InvalidFile, match=cause):
        read_json(text.encode(), "file")


def test_comments_and_dashes_in_prose_are_no_slips():
    text = b"a: two words # 3 of them\nb: 3000 #3s\nc: one\n  - or two\n"
    assert read_yaml(text, "file").data == {"a": "two words", "b": "3000", "c": "one - or two"}


def test_aliases_and_merge_keys_work():
    document = read_yaml(b"a: &a {x: one, y: two}\nb: {<<: *a, y: three}\n", "file")
    assert document.data["b"] == {"x": "one", "y": "three"}
    assert read_yaml(b"<<: [{x: a}, {x: b, y: c}]", "file").data == {"x": "a", "y": "c"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("escaped", [True, False])
def test_cases_are_the_same_however_they_are_saved(encoding, newline, escaped):
    params = {"city": "上海 🙂", "code": "007", "quote": 'a "b" \\', "count": 3}
    cases = [{"kind": "normal", "params": params}, {"Kind": "ERROR", "name": "none"}]
    text = json.dumps(cases, indent="\t", ensure_ascii=escaped).replace("\n", newline)
    first, second = read_cases(text.encode(encoding), "case.json")
    assert (first.name, first.params, first.line) == ("case 1", params, 2)
    assert (second.name, second.kind, second.line) == ("none", "error", 11)


def test_a_misspelt_key_in_a_case_has_its_line():
    line, message = refusal(read_cases, '[\n{"kind": "normal",\n "expct": {}}]')
    assert (line, message) == (3, "unknown key 'expct'")


def test_a_plan_is_read_as_people_type_it():
    typed = b"Start: Manual\nsteps:\n- {percent: 5%, hold: 30m, approve: yes}\nstable: 1.10.0\n"
    assert validation.check(read_yaml(typed, "plan"), "plan") == {
        "start": "manual",
        "steps": [{"percent": 5, "hold": "30m", "approve": True}],
        "stable": "1.10.0",
    }


def test_a_flood_of_faults_is_cut_short():
    flood = "".join(f"key{n}: 1\n" for n in range(30_000)).encode()
    with pytest.raises(InvalidFile) as caught:
        validation.check(read_yaml(flood, "plan"), "plan")
    assert [problem.line for problem in caught.value.problems] == list(range(1, 21))


def test_a_long_list_of_malformed_code_owners_is_refused():
    with pytest.raises(InvalidFile, match="is not a GitHub team"):
        read_settings(f"teams: {{shop: {{github: '{'@@@@ ' * 40}#'}}}}".encode())
