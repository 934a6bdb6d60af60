import pytest
from hypothesis import given
from hypothesis import strategies as st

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
SCHEMAS = st.fixed_dictionaries(
    {},
    optional={
        "type": st.sampled_from(["string", "integer", "number", "array", ["string", "null"]]),
        "enum": st.lists(st.sampled_from(VALUES), min_size=1, max_size=3),
        **dict.fromkeys(LIMITS, st.integers(0, 2)),
    },
)


@given(SCHEMAS, SCHEMAS, st.data())
def test_no_call_stops_fitting_unless_a_difference_says_so(old, edits, data):
    name = data.draw(st.sampled_from([*edits, "title"]))
    new = old | {name: edits.get(name, "New")}
    lost = [v for v in VALUES if validator(old).is_valid(v) and not validator(new).is_valid(v)]
    assert not lost or breaks(fields(a=old), fields(a=new))
