from dataclasses import fields as dataclass_fields
from itertools import combinations_with_replacement

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillramp.core.skill.compatibility import COMPARED_KEYS, DESCRIPTIVE_KEYS, differences
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.schema_validator import validator

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def fields(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def breaks(old, new, key="parameters"):
    manifests = (Manifest("a", "1.0.0", "b", **{key: schema}) for schema in (old, new))
    return [str(each) for each in differences(*manifests) if each.breaking]


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        (fields(a=TEXT), fields(), "a is removed"),
        (fields(a=TEXT), fields(["a"], a=TEXT), "a is now required"),
        (fields(), fields(["a"], a=TEXT), "a is new and required"),
        (fields(a=TEXT), fields(a=WHOLE), "a changes from string to integer"),
        (fields(a={"enum": ["x", "y"]}), fields(a={"enum": ["x"]}), 'a loses "y"'),
        (fields(a={"minimum": 0}), fields(a={"exclusiveMinimum": 0}), "a has a tighter minimum, 0"),
        (fields(a={"aliases": ["b"]}), fields(a={}), "a loses the alias b"),
        (fields(a={"items": fields(b=TEXT)}), fields(a={"items": fields()}), "a[].b is removed"),
        (fields(a=TEXT), fields(b=WHOLE | {"aliases": ["a"]}), "b changes from string to integer"),
        (
            fields(a={"anyOf": [TEXT, WHOLE]}),
            fields(a=TEXT),
            'a no longer takes {"type": "integer"}',
        ),
    ],
)
def test_parameters_that_break_callers(old, new, what):
    assert breaks(old, new) == [f"parameters.{what}"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (fields(["a"], a=TEXT), fields(["b"], b=TEXT | {"aliases": ["a"]})),
        (fields(["a"], a=WHOLE), fields(a={"type": "number", "description": "New."}, b=TEXT)),
        (fields(), fields(["a"], a=TEXT | {"default": "x"})),
        (fields(a={"maximum": 5, "pattern": "x"}), fields(a={"maximum": 9, "minLength": 0})),
        (fields(a=TEXT), fields(a={"anyOf": [TEXT, WHOLE]})),
        (fields(a={"type": ["string", "integer"]}), fields(a={"anyOf": [TEXT, WHOLE]})),
        (fields(a=TEXT), fields(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": TEXT}}),
    ],
)
def test_parameters_that_do_not(old, new):
    assert breaks(old, new) == []


def test_a_result_may_only_promise_more():
    few, many = fields(a={"type": "number"}), fields(["a", "b"], a=WHOLE, b=TEXT)
    assert breaks(few, many, "returns") == breaks(None, many, "returns") == []
    assert breaks(many, few, "returns") == [
        "returns.a is no longer required",
        "returns.a changes from integer to number",
        "returns.b is removed",
    ]
    assert breaks(many, None, "returns")


def test_a_schema_that_refers_to_itself():
    def tree(leaf):
        node = fields(value=leaf, left={"$ref": "#/$defs/node"}, right={"$ref": "#/$defs/node"})
        return fields(root={"$ref": "#/$defs/node"}) | {"$defs": {"node": node}}

    assert breaks(tree(TEXT), tree(TEXT)) == []
    assert breaks(tree(TEXT), tree(WHOLE)) == [
        "parameters.root.value changes from string to integer"
    ]


VALUES = [None, True, -1, 0, 1, 1.5, 2, 3, "", "a", "ab", [], [1], ["a", "a"]]
LIMITS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "minLength", "maxItems")
KEYWORDS = [
    *({"type": kind} for kind in ("string", "integer", "number", "array", ["string", "null"])),
    *({"enum": choices} for choices in ([1], [True], [0, 1.5, "a"], [None, [1]])),
    *({limit: number} for limit in LIMITS for number in range(3)),
]


def test_no_call_stops_fitting_unless_a_difference_says_so():
    def fitting(schema):
        check = validator(schema)
        return {place for place, value in enumerate(VALUES) if check.is_valid(value)}

    narrowed = [
        (old, old | edit)
        for old in ({}, *(a | b for a, b in combinations_with_replacement(KEYWORDS, 2)))
        if (before := fitting(old))
        for edit in KEYWORDS
        if before - fitting(old | edit)
    ]
    assert len(narrowed) > 1000
    assert [(old, new) for old, new in narrowed if not breaks(fields(a=old), fields(a=new))] == []


def test_every_key_of_a_manifest_is_classified():
    keys = [each.name for each in dataclass_fields(Manifest)]
    assert sorted([*COMPARED_KEYS, *DESCRIPTIVE_KEYS]) == sorted(keys)


def risk(old, new, lost_files=()):
    others = {
        "pay": Manifest("pay", "1.0.0", "b", permission="payments"),
        "outer": Manifest("outer", "1.0.0", "b", type="workflow", steps=steps("pay")["steps"]),
    }
    manifests = (
        Manifest.from_json({"name": "a", "version": "1.0.0", "description": "b"} | keys)
        for keys in (old, new)
    )
    found = differences(*manifests, others.get, lost_files)
    return found[0].risk.name.lower() if found else "same"


def steps(skill, **more):
    return {"type": "workflow", "steps": [{"id": "first", "skill": skill, **more}]}


def rate(calls, seconds=60):
    return {"rate_limit": {"max_calls": calls, "window_sec": seconds}}


def must(schema):
    return {"assertions": [{"field": "total", "must": schema}]}


def takes(schema, **defined):
    return {"parameters": fields(a=schema) | {"$defs": defined}}


def gives(schema):
    return {"returns": fields(a=schema)}


NULL, PART = {"type": "null"}, {"$ref": "#/$defs/part"}
# Each is the old keys, the new keys, the risk of that change, and the risk of its reverse.
CHANGES = [
    (gives({"enum": ["x"]}), gives({"enum": ["x", "y"]}), "yes", "no"),
    (gives({"maximum": 5}), gives({"maximum": 9}), "yes", "no"),
    (gives({"format": "date"}), gives({}), "yes", "no"),
    (gives(TEXT), gives({"anyOf": [TEXT, NULL]}), "yes", "no"),
    (gives({"additionalProperties": WHOLE}), gives({"additionalProperties": TEXT}), "yes", "yes"),
    (takes({"default": 1}), takes({"default": True}), "maybe", "maybe"),
    (takes({"remember": True}), takes({}), "yes", "maybe"),
    (takes({"sensitive": True}), takes({}), "maybe", "no"),
    (takes({"not": PART}, part=TEXT), takes({"not": PART}, part=WHOLE), "yes", "yes"),
    (takes({"allOf": [fields()]}), takes({"allOf": [fields(b=TEXT)]}), "no", "yes"),
    (takes({"anyOf": [fields(), NULL]}), takes({"anyOf": [fields(b=TEXT), NULL]}), "no", "yes"),
    (takes({"oneOf": [WHOLE]}), takes({"oneOf": [WHOLE, {"type": "number"}]}), "maybe", "yes"),
    (takes({"oneOf": [WHOLE]}), takes({"oneOf": [WHOLE, TEXT]}), "no", "yes"),
    (takes({}), takes({"unevaluatedProperties": False}), "yes", "no"),
    (takes(TEXT), takes(PART | {"title": "A"}, part=TEXT), "same", "same"),
    ({"parameters": fields(a=TEXT)}, {"parameters": {"allOf": [fields(a=TEXT)]}}, "same", "same"),
    ({"parameters": fields() | {"additionalProperties": True}}, {}, "yes", "no"),
    ({}, must({"minimum": 0}), "yes", "no"),
    (must({"minimum": 0}), must({"minimum": 1}), "yes", "no"),
    (must(fields()), must(fields(a=TEXT)), "yes", "no"),
    (steps("look"), steps("pay"), "yes", "maybe"),
    (steps("look"), steps("outer"), "yes", "maybe"),
    (steps("look"), steps("unknown"), "maybe", "maybe"),
    (steps("look"), steps("look", params={"a": 1}), "maybe", "maybe"),
    ({"output": {"a": {"b": "x"}}}, {"output": {"a": {"c": "x"}}}, "yes", "yes"),
    ({"output": {"a": "x"}}, {"output": {"a": "x", "b": "y"}}, "no", "yes"),
    ({"output": {"a": "x"}}, {"output": {"a": "y"}}, "maybe", "maybe"),
    ({"type": "script"}, {"type": "prompt"}, "yes", "yes"),
    ({"type": "script"}, {"type": "service"}, "maybe", "maybe"),
    ({"service": {"url": "a"}}, {"service": {"url": "b"}}, "maybe", "maybe"),
    ({"service": {"url": "a"}}, {"service": {"url": "a", "method": "GET"}}, "same", "same"),
    (rate(1000), rate(1), "yes", "no"),
    (rate(10, 1), rate(10, 60), "yes", "no"),
    ({}, rate(1000), "yes", "no"),
    ({"timeout_ms": 30_000}, {"timeout_ms": 100}, "yes", "no"),
    ({}, {"timeout_ms": 100}, "maybe", "no"),
    ({"idempotent": True}, {}, "yes", "no"),
    ({"read_only": True}, {"idempotent": True}, "maybe", "no"),
    ({}, {"access": {"env": ["KEY"]}}, "maybe", "no"),
    ({}, {"dependencies": ["pillow"]}, "maybe", "no"),
    ({}, {"fallback": "pay"}, "maybe", "maybe"),
    ({}, {"foreign": {"disable-model-invocation": "true"}}, "maybe", "maybe"),
    ({}, {"foreign": {"license": "MIT"}, "title": "A"}, "same", "same"),
]


@pytest.mark.parametrize(("old", "new", "forward", "back"), CHANGES)
def test_the_risk_of_a_change(old, new, forward, back):
    assert (risk(old, new), risk(new, old)) == (forward, back)


def test_only_a_file_that_a_caller_can_ask_for_must_stay():
    text = {"type": "instructions"}
    assert risk(text, text, ["forms/a.md"]) == risk(text, text, ["readme-form.md"]) == "yes"
    assert risk(text, text, ["LICENSE.txt", "evals/a.json"]) == risk({}, {}, ["a.py"]) == "same"


SAMPLES = [*VALUES, *({"b": each} for each in VALUES), {}, *([each] for each in VALUES)]


def combined(inner):
    several = st.lists(inner, min_size=1, max_size=2)
    return st.one_of(
        *(st.fixed_dictionaries({name: several}) for name in ("anyOf", "oneOf", "allOf")),
        *(st.fixed_dictionaries({name: inner}) for name in ("not", "items", "contains")),
        st.fixed_dictionaries({"additionalProperties": inner}),
        st.fixed_dictionaries({"if": inner, "then": inner}),
        inner.map(lambda each: fields(["b"], b=each)),
        st.tuples(inner, inner).map(lambda pair: pair[0] | pair[1]),
    )


SCHEMAS = st.recursive(st.sampled_from(KEYWORDS), combined, max_leaves=3)


@settings(max_examples=150)
@given(SCHEMAS, SCHEMAS)
def test_a_change_that_is_called_safe_loses_no_value(first, edit):
    for old, new in ((first, first | edit), (first | edit, first)):
        before, after = validator(old), validator(new)
        if any(before.is_valid(each) and not after.is_valid(each) for each in SAMPLES):
            assert risk(must(old), must(new)) in ("yes", "maybe")
            assert risk(gives(new), gives(old)) in ("yes", "maybe")
