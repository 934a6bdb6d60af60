from itertools import combinations_with_replacement

import pytest

from skillramp.core.skill.compatibility import differences
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.schema import validator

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
