import json

import pytest

from skillramp.core.errors import InvalidFile
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.package import load_package
from skillramp.core.skill.schema_validator import validator

HEAD = "name: query_order\nversion: 1.2.0\ndescription: Use when asked.\n"
CLEAN = """\
name: query_order
version: 1.10.0
description: 查询订单. Use when the user asks where an order is.
tier: L2
owner: commerce
keywords: [no, 007, 物流]
idempotent: true
timeout_ms: 3000
parameters:
  order_id: {type: string, required: true, example: 007}
  day: {type: string, format: date, default: 2025-01-31}
  gift: {type: string, enum: [yes, no]}
"""


def load(text):
    raw = text.encode() if isinstance(text, str) else text
    return load_package("skills/shop/query_order", {"skill.yaml": raw}).manifest


def test_values_mean_what_their_schema_says():
    manifest = load(CLEAN)
    assert (manifest.version, manifest.domain, manifest.timeout_s) == ("1.10.0", "shop", 3)
    assert manifest.keywords == ("no", "007", "物流")
    assert manifest.parameters == {
        "type": "object",
        "required": ["order_id"],
        "properties": {
            "order_id": {"type": "string", "example": "007"},
            "day": {"type": "string", "format": "date", "default": "2025-01-31"},
            "gift": {"type": "string", "enum": ["yes", "no"]},
        },
    }


def test_a_manifest_survives_json():
    manifest = load(CLEAN + "rate_limit: {max_calls: 2, window_sec: 1}\naccess: {env: [KEY]}\n")
    newer = json.loads(json.dumps(manifest.to_json())) | {"added_later": 1}
    assert Manifest.from_json(newer) == manifest


def test_a_stored_manifest_without_the_agent_key_keeps_its_other_access():
    manifest = load(CLEAN + "access: {env: [KEY], files: read}\n")
    stored = json.loads(json.dumps(manifest.to_json()))
    assert stored["access"].pop("agent") == []
    assert Manifest.from_json(stored) == manifest


SAME = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "blank lines": CLEAN.replace("\n", "  \n\n"),
    "markers": f"# A skill\n---\n{CLEAN}...\n",
    "trailing marker": f"{CLEAN}---\n",
    "empty key": CLEAN + "tags:\n",
    "key case": CLEAN.replace("timeout_ms", "Timeout-MS").replace("required", "Required"),
    "value case": CLEAN.replace("L2", "l2").replace("true", "Yes").replace("string", "String"),
    "quoted": CLEAN.replace("3000", '"3000"').replace("true", "'true'"),
    "unit": CLEAN.replace("3000", "3000 ms"),
    "Python types": CLEAN.replace("type: string", "type: str"),
    "input_schema": CLEAN.replace("parameters", "input_schema"),
    "skill_id": CLEAN.replace("name:", "skill_id:"),
    "owner_department": CLEAN.replace("owner", "owner_department"),
    "visibility": CLEAN.replace("tier: L2", "visibility: team"),
    "both spellings": CLEAN + "visibility: team\n",
    "date format": CLEAN.replace("format: date", "format: YYYY-MM-DD"),
    "exported JSON Schema": CLEAN.replace("\n  ", "\n    ").replace(
        "parameters:", "parameters:\n  $schema: draft-07\n  $id: a\n  Type: object\n  Properties:"
    ),
    "JSON Schema": CLEAN.replace("\n  ", "\n    ").replace(
        "parameters:", "parameters:\n  type: object\n  properties:"
    ),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_nearby_spellings_give_the_same_manifest(text):
    assert load(text) == load(CLEAN)


def test_name_is_a_title_beside_skill_id():
    manifest = load(HEAD.replace("name: query_order", "skill_id: query_order\nname: 查询订单"))
    assert (manifest.name, manifest.title) == ("query_order", "查询订单")


def test_a_return_schema_may_describe_the_whole_envelope():
    manifest = load(HEAD + "return_schema: {success: bool, data: {state: string}, error: string}")
    assert manifest.returns == {"type": "object", "properties": {"state": {"type": "string"}}}


def test_an_envelope_may_name_only_the_type_of_its_data():
    assert load(HEAD + "return_schema: {success: bool, data: list}").returns == {"type": "array"}


def test_codes_stay_as_typed_where_no_schema_speaks():
    step = load(HEAD + "steps: [{id: a, skill: b, params: {zip: 01234, size: 10}}]").steps[0]
    assert step["params"] == {"zip": "01234", "size": 10}
    service = load(HEAD + "service: {url: a, headers: {Api: 1.10}, query: {page: 2}}").service
    assert (service["headers"], service["query"]) == ({"Api": "1.10"}, {"page": 2})


def test_a_changelog_may_hold_mappings():
    manifest = load(HEAD + "changelog: [{version: 1.10, notes: [a, b]}, first]")
    assert manifest.changelog == ("version: 1.10, notes: a; b", "first")


def test_a_parameter_may_be_called_type():
    assert load(HEAD + "parameters: {type: {type: int}}").parameters["properties"] == {
        "type": {"type": "integer"}
    }


def test_a_schema_may_describe_a_tree():
    schema = load(HEAD + "returns: {type: array, items: {$ref: '#'}}").returns
    assert validator(schema).is_valid([[], [[]]])
    assert not validator(schema).is_valid([[1]])


FAULTS = {
    "two-part version": (HEAD.replace("1.2.0", "1.10"), 2, "'1.10' is not a version"),
    "no description": ("name: a\nversion: 1.0.0\n", 1, "description is missing"),
    "blank description": (HEAD.replace("Use when asked.", "' '"), 3, "must not be empty"),
    "not a mapping": ("name:query_order", 1, "with a space after each colon"),
    "path as a name": (HEAD.replace("query_order", "../up"), 1, "is not a skill's name"),
    "unknown key": (HEAD + "keyword: [a]", 4, "did you mean 'keywords'?"),
    "words for a list": (HEAD + "keywords: a, b", 4, "must be a list"),
    "full-width comma": (HEAD + "keywords: [订单，物流]", 4, "full-width comma"),
    "enumeration comma": (HEAD + "parameters:\n  a: {enum: [是、否]}", 5, "full-width comma"),
    "curly quotes": (HEAD + "owner: “commerce”", 4, "curly quote"),
    "colon in an example": (HEAD + "examples:\n- Order: A1001", 5, "put quotes around"),
    "brackets in a list": (HEAD + "tags: [a, items[].price]", 4, "an entry that holds `[]`"),
    "required": (HEAD + "parameters:\n  a: {required: 1}", 5, "must be true or false"),
    "nullable": (HEAD + "parameters:\n  a: {nullable: true}", 5, "[string, null]"),
    "assertion": (HEAD + "assertions:\n- must: {minimun: 1}", 5, "did you mean 'minimum'?"),
    "assertion's $ref": (HEAD + "assertions:\n- must: {$ref: a.json}", 5, "none is fetched"),
    "step ids": (HEAD + "steps:\n- {id: a, skill: b}\n- {id: a, skill: c}", 6, "two steps"),
    "unit": (HEAD + "timeout_ms: 3s", 4, "must be a whole number"),
    "two tiers": (HEAD + "tier: L1\nvisibility: public", 5, "second, different value"),
    "URL dependency": (HEAD + "dependencies: ['a @ file:///a']", 4, "not a PyPI requirement"),
    "service": (HEAD + "type: service", 4, "needs `service`"),
    "misspelt type": (HEAD + "parameters:\n  a:\n    type: strng", 6, "did you mean 'string'?"),
    "short misspelt type": (HEAD + "parameters:\n  a: intger", 5, "parameters.a has an unknown"),
    "date type": (HEAD + "parameters:\n  a: {type: date}", 5, "type: string, format: date"),
    "misspelt keyword": (HEAD + "parameters:\n  a: {requried: true}", 5, "mean 'required'?"),
    "keyword twice": (HEAD + "parameters:\n  a: {type: str, Type: int}", 5, "duplicate key"),
    "comma": (HEAD + "parameters:\n  a: {description: One, or two}", 5, "quote text that has a"),
    "pattern": (HEAD + "parameters:\n  a: {pattern: '('}", 5, "parameters.a.pattern"),
    "huge repeat": (HEAD + "parameters:\n  a: {pattern: 'a{99999999999}'}", 5, "regex"),
    "list of parameters": (HEAD + "parameters: [{name: a}]", 4, "must be a mapping"),
    "parameters as text": (HEAD + "parameters: {type: [string]}", 4, "must be an object"),
    "remote $ref": (HEAD + "returns: {$ref: 'other.json'}", 4, "none is fetched"),
    "$ref to text": (HEAD + "returns: {title: a, $ref: '#/title'}", 4, "not in this schema"),
    "$ref into a list": (HEAD + "returns: {required: [a], $ref: '#/required/a'}", 4, "not in"),
    "$ref loop": (HEAD + "returns: {allOf: [{$ref: '#'}]}", 4, "leads back to itself"),
    "huge schema": (HEAD + f"returns: {{type: str, title: {'a' * 100_000}}}", 4, "longer than"),
}


@pytest.mark.parametrize(("text", "line", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_has_a_line_and_a_cause(text, line, cause):
    with pytest.raises(InvalidFile) as caught:
        load(text)
    (problem,) = caught.value.problems
    assert (problem.file, problem.line) == ("skills/shop/query_order/skill.yaml", line)
    assert cause in str(problem)
