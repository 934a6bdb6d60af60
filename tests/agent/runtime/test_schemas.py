"""Schemas as Pydantic, Zod and function-calling sets write them."""

import json
from functools import partial
from typing import Annotated, Any, Literal, Union

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import ConfigDict, Field, TypeAdapter, create_model

from skillramp.agent.client.tool_definitions import input_schema
from skillramp.agent.runtime.loaded_skill import LoadedSkill
from skillramp.core import patterns
from skillramp.core.skill.package import load_package
from skillramp.core.skill.result import Result, SkillError
from skillramp.core.skill.schema_validator import validator
from skillramp.core.skill.sensitive_values import HIDDEN, mask

TEXT, WHOLE, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}


def load(**keys):
    manifest = {"name": "a", "version": "1.0.0", "description": "b", **keys}
    return LoadedSkill(load_package("skills/a", {"skill.yaml": json.dumps(manifest).encode()}))


def received(skill, params):
    """Returns what the skill gets, or the message of its refusal."""
    try:
        skill.check_parameters(shaped := skill.shape(params, {}))
    except SkillError as error:
        return error.message
    return shaped


def fields(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def holds(whole, part):
    """Whether `whole` is `part`, with perhaps more fields."""
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], part[name]) for name in part)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part and isinstance(whole, bool) == isinstance(part, bool)


# A type, with a strategy for its values as JSON. Many of the texts look like another type.
TEXTS = st.sampled_from(["", "a", "A", "1", "1.0", "true", "null", "[1]", '{"a": 1}', "周报"])
PLAIN = st.sampled_from(
    [
        (str, TEXTS),
        (int, st.integers(-1, 2)),
        (float, st.sampled_from([0.5, 1])),
        (bool, st.booleans()),
        (Literal["a", "A", "", 1, None], st.sampled_from(["a", "A", "", 1, None])),
        (Any, st.none() | TEXTS | st.just({"a": None})),
    ]
)


@st.composite
def models(draw, inner, tag=None):
    declared, needed, optional = {}, {}, {}
    for name, (kind, values) in draw(st.dictionaries(st.sampled_from("abc"), inner)).items():
        is_required = draw(st.booleans())
        declared[name] = kind, ... if is_required else draw(values)
        (needed if is_required else optional)[name] = values
    if tag:
        declared["kind"], needed["kind"] = (Literal[tag], ...), st.just(tag)
    if (extra := draw(st.sampled_from(["ignore", "forbid", "allow"]))) == "allow":
        optional["other"] = st.none() | TEXTS
    name = f"Model{draw(st.integers(0, 10**9))}"
    model = create_model(name, __config__=ConfigDict(extra=extra), **declared)
    return model, st.fixed_dictionaries(needed, optional=optional)


def either(pair):
    return Union[pair[0][0], pair[1][0]], pair[0][1] | pair[1][1]  # noqa: UP007 - for `Literal`


def objects(inner):
    tagged = st.tuples(models(inner, "cat"), models(inner, "dog")).map(either)
    return (
        models(inner)
        | st.tuples(models(inner), models(inner)).map(either)
        | tagged.map(lambda of: (Annotated[of[0], Field(discriminator="kind")], of[1]))
        | inner.map(lambda of: (dict[str, of[0]], st.dictionaries(st.sampled_from("az"), of[1])))
    )


def around(inner):
    return (
        objects(inner)
        | st.tuples(inner, st.just((None, st.none()))).map(either)
        | st.tuples(inner, inner).map(either)
        | inner.map(lambda of: (list[of[0]], st.lists(of[1], max_size=2)))
        | inner.map(lambda of: (tuple[str, of[0]], st.tuples(TEXTS, of[1]).map(list)))
    )


@given(objects(st.recursive(PLAIN, around, max_leaves=3)), st.data())
@pytest.mark.filterwarnings("ignore::UserWarning")  # Pydantic's, for a model's default as a dict
def test_whatever_a_schema_accepts_reaches_the_skill_whole(typed, data):
    schema = TypeAdapter(typed[0]).json_schema()
    skill = load(parameters=schema)
    tool = input_schema(skill, ())
    assert tool["type"] == "object"
    assert not tool.keys() & {"$ref", "anyOf", "oneOf", "allOf"}
    for params in data.draw(st.lists(typed[1], min_size=3, max_size=3)):
        assert Draft202012Validator(schema).is_valid(params)
        assert Draft202012Validator(tool).is_valid(params)
        got = received(skill, params)
        assert isinstance(got, dict), got
        assert holds(got, params)


NOTE = {
    "properties": {
        "note": TEXT | {"aliases": ["text"]},
        "copies": WHOLE | {"default": 1},
        "pin": TEXT | {"sensitive": True, "example": "4821"},
    },
    "required": ["note"],
}
INDIRECT = {
    "allOf": {"type": "object", "allOf": [NOTE]},
    "$ref": {"$ref": "#/$defs/Note", "$defs": {"Note": NOTE}},
    "definitions": {"$ref": "#/definitions/Note", "definitions": {"Note": NOTE}},
    "anyOf": {"anyOf": [NOTE, fields(["note", "id"], note=TEXT, id=WHOLE)]},
    "oneOf": {"oneOf": [NOTE]},
    "then": {"type": "object", "required": ["note"], "if": {}, "then": NOTE},
}


@pytest.mark.parametrize("schema", INDIRECT.values(), ids=INDIRECT)
def test_parameters_are_found_wherever_the_schema_declares_them(schema):
    skill = load(parameters=schema)
    assert received(skill, {"note": "hi", "invented": 1}) == {"note": "hi", "copies": 1}
    assert received(skill, {"text": 7, "copies": "2", "pin": None}) == {"note": "7", "copies": 2}
    assert "note" in received(skill, {})
    assert skill.sensitive == {"pin"}
    assert mask(skill.parameters, {"pin": "4821"}) == {"pin": HIDDEN}
    tool = input_schema(skill, ())
    assert ({"note", "copies", "pin"} <= tool["properties"].keys(), tool["required"]) == (
        True,
        ["note"],
    )
    assert "4821" not in json.dumps(tool)


def test_a_call_gets_such_parameters_and_its_result_is_read_through_a_reference(agent):
    returns = {"$ref": "#/$defs/Out", "$defs": {"Out": fields(status=TEXT)}}
    code = "def run(params):\n return params | {'status': 'failed'}"
    result = agent.call(code, {"note": "hi"}, parameters=INDIRECT["allOf"], returns=returns)
    assert result.data == {"note": "hi", "copies": 1, "status": "failed"}


def test_a_remembered_value_fills_a_parameter_behind_a_reference(agent):
    call = fields(["city"], city={"$ref": "#/$defs/City"})
    defined = {"Call": call, "City": TEXT | {"remember": True}}
    agent.skill(parameters={"$ref": "#/$defs/Call", "$defs": defined})
    session = agent.session()
    session.call("do_it", {"city": "Oslo"})
    assert session.call("do_it").data == {"city": "Oslo"}


CAT = fields(["kind"], kind={"const": "cat"}, lives=WHOLE | {"default": 9})
DOG = fields(["kind", "tricks"], kind={"const": "dog"}, tricks=WHOLE)
CLOSED = {"additionalProperties": False}
BY_ID, BY_NAME = fields(["id"], id=WHOLE) | CLOSED, fields(["name"], name=TEXT) | CLOSED


@pytest.mark.parametrize(
    ("schema", "params", "expected"),
    [
        ({"oneOf": [CAT, DOG]}, {"kind": "Cat"}, {"kind": "cat", "lives": 9}),
        ({"oneOf": [CAT, DOG]}, {"kind": "dog", "tricks": "3"}, {"kind": "dog", "tricks": 3}),
        ({"oneOf": [CAT, DOG]}, {"kind": "dog"}, "tricks is missing. Ask the user for it."),
        ({"oneOf": [CAT, DOG]}, {"kind": "eel"}, "kind must be one of cat, dog, not 'eel'."),
        ({"anyOf": [BY_ID, BY_NAME]}, {"id": "1", "name": None}, {"id": 1}),
        ({"anyOf": [BY_ID, BY_NAME]}, {}, "the parameters must have id, or else name."),
        (
            {"anyOf": [BY_ID, BY_NAME]},
            {"id": 1, "name": "a"},
            "the parameters must not have name.",
        ),
        (
            {"oneOf": [fields(["a"], a=TEXT, b=TEXT | {"default": "x"}), fields(["b"], b=TEXT)]},
            {"a": "1"},
            {"a": "1"},
        ),
        (fields(a={"anyOf": [WHOLE, NULL]}), {"a": ""}, {}),
        (
            fields(a={"anyOf": [WHOLE, NULL]}),
            {"a": "x"},
            "a must be of type integer or null, not 'x'.",
        ),
        (
            fields(a={"anyOf": [DOG, NULL]}),
            {"a": {"kind": "dog", "tricks": []}},
            "a.tricks must be of type integer, not [].",
        ),
        (fields(a={"anyOf": [TEXT, NULL], "default": 1.10}), {}, {"a": "1.1"}),
        (fields(a={"anyOf": [WHOLE, {"type": "number"}]}), {"a": 1.0}, {"a": 1.0}),
        (fields(a={"minimum": 1e-300, "maximum": 1.5e308}), {"a": 1}, {"a": 1}),
        (fields(a=WHOLE | {"default": "None"}), {}, {}),
        (fields(a={"const": None}), {"a": 1}, "a must satisfy const: null, not 1."),
        ({"type": "object", "additionalProperties": {}}, {"a": 1}, {"a": 1}),
        ({"type": "object", "additionalProperties": WHOLE}, {"a": "1"}, {"a": 1}),
        (fields(a={"items": [TEXT], "additionalItems": WHOLE}), {"a": [1, "2"]}, {"a": ["1", 2]}),
        (fields(a={"multipleOf": 0.01}), {"a": 19.99}, {"a": 19.99}),
        (
            fields(a={"multipleOf": 0.01}),
            {"a": 19.995},
            "a must satisfy multipleOf: 0.01, not 19.995.",
        ),
        (fields(a={"pattern": r"^\p{L}+$"}), {"a": "Zoë"}, {"a": "Zoë"}),
        (
            fields(a={"type": "float"}, b={"type": "tuple"}, c={"type": "any"}) | {"type": "dict"},
            {"a": "1.5", "b": "[1]", "c": "1"},
            {"a": 1.5, "b": [1], "c": "1"},
        ),
        ({"type": "dict", "properties": {"size": "int"}}, {"size": "1"}, {"size": 1}),
        ({"type": "dict", "size": "int"}, {"type": "{}", "size": "1"}, {"type": {}, "size": 1}),
    ],
)
def test_what_the_skill_gets(schema, params, expected):
    assert repr(received(load(parameters=schema), params)) == repr(expected)


def test_every_reference_in_a_tool_leads_to_what_it_did():
    first = fields(a=WHOLE, b={"$ref": "#/anyOf/0/properties/a"}, more={"$ref": "#"})
    tool = Draft202012Validator(input_schema(load(parameters={"anyOf": [first]}), ()))
    assert tool.is_valid({"b": 1, "more": {"b": 2}})
    assert not tool.is_valid({"b": "x"})
    assert not tool.is_valid({"more": {"b": "x"}})


SLOW, HANGS = "^(a|aa)+$", "a" * 90 + "!"
SLOW_NAMES = {"patternProperties": {SLOW: TEXT}}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(patterns, "shared_limit", partial(patterns.shared_limit, 0.02))


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": SLOW}, HANGS),
        ({"not": {"pattern": SLOW}}, HANGS),
        ({"anyOf": [{"pattern": SLOW}, WHOLE]}, HANGS),
        ({"items": {"not": {"pattern": SLOW}}}, ["a" * 16 + "!"] * 10_000),
        ({"propertyNames": {"pattern": SLOW}}, {HANGS: ""}),
        (SLOW_NAMES, {HANGS: ""}),
        (CLOSED | SLOW_NAMES, {HANGS: ""}),
        ({"unevaluatedProperties": False, "allOf": [SLOW_NAMES]}, {HANGS: ""}),
    ],
    ids=lambda each: type(each).__name__,
)
def test_no_pattern_hangs_the_host(impatient, schema, value):
    said = f"could not be checked: the pattern {SLOW!r} takes too long to match."
    assert received(load(parameters=fields(a=schema)), {"a": value}) == f"The parameters {said}"
    answer = Result("success", {"a": value})
    result = load(returns=fields(a=schema)).check_result(answer)
    assert (result.error_code, result.error_message) == ("INVALID_OUTPUT", f"The result {said}")
    result = load(assertions=[{"field": "a", "must": schema}]).check_result(answer)
    assert (result.status, result.error_message) == ("needs_confirmation", f"The result {said}")


def test_a_name_that_takes_too_long_to_match_is_taken_as_sensitive(impatient):
    schema = {"patternProperties": {SLOW: {"sensitive": True}}}
    assert mask(schema, {"b": "1", HANGS: "2"}) == {"b": "1", HANGS: HIDDEN}


def test_a_union_that_refers_to_itself_is_checked_at_any_depth():
    def node(name):
        return fields([name], next={"$ref": "#/$defs/Node"}, **{name: WHOLE})

    defined = {"Node": {"anyOf": [node("a"), node("b"), WHOLE | {"sensitive": True}]}}
    skill = load(parameters=fields(top={"$ref": "#/$defs/Node"}) | {"$defs": defined})
    good, bad = 1, []
    for _ in range(29):
        good, bad = {"next": good, "b": 1}, {"next": bad, "b": 1}
    assert received(skill, {"top": good}) == {"top": good}
    assert "must be of type" in received(skill, {"top": bad})
    assert HIDDEN in str(mask(skill.parameters, {"top": good}))


@pytest.mark.parametrize("depth", range(8))
def test_a_very_long_chain_of_references_is_refused(depth):
    def below(frames):  # where the stack runs out depends on the caller
        return below(frames - 1) if frames else received(skill, {"a": 1})

    defined = {f"n{n}": {"$ref": f"#/$defs/n{n + 1}"} for n in range(300)} | {"n300": WHOLE}
    skill = load(parameters=fields(a={"$ref": "#/$defs/n0"}) | {"$defs": defined})
    assert "references go too deep" in below(depth)


def test_many_objects_are_checked_for_repeats():
    skill, rows = load(parameters={"a": {"uniqueItems": True}}), [{"n": n} for n in range(20_000)]
    assert received(skill, {"a": [*rows, {"n": True}]})["a"][-1] == {"n": True}
    assert "uniqueItems" in received(skill, {"a": [*rows, {"n": 1.0}]})


def test_unevaluated_fields_are_those_that_jsonschema_finds():
    named = [fields(["a"], a=WHOLE), {"patternProperties": {"^b": WHOLE}}]
    inner = [
        *({keyword: named} for keyword in ("allOf", "anyOf", "oneOf")),
        {"if": named[0], "then": named[1], "else": fields(c=WHOLE)},
        {"$ref": "#/$defs/a", "$defs": {"a": named[0]}, "dependentSchemas": {"a": named[1]}},
    ]
    samples = [dict.fromkeys(names, 1) for names in ("", "a", "b", "c", "ab", "ac", "bc")]
    for schema in (each | {"unevaluatedProperties": False} for each in inner):
        ours, theirs = validator(schema), Draft202012Validator(schema)
        assert list(map(ours.is_valid, samples)) == list(map(theirs.is_valid, samples)), schema
