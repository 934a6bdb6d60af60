import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillramp.agent.runtime.loaded_skill import compile_check
from skillramp.core.skill.schema_validator import validator

FIELDS = {
    "count": {"type": "integer", "minimum": 1, "maximum": 10},
    "id": {"type": "string", "aliases": ["number"]},
    "price": {"type": "number", "multipleOf": 0.5},
    "detail": {"type": "string", "enum": ["basic", "Full"]},
    "urgent": {"type": "boolean"},
    "day": {"type": "string", "format": "YYYY-MM-DD"},
    "sizes": {"type": "array", "items": {"type": "integer"}},
    "box": {"type": "object", "properties": {"depth": {"type": "integer", "default": 1}}},
}
CONVERTED = [
    ({"count": " 3"}, {"count": 3}),
    ({"count": 3.0}, {"count": 3}),
    ({"id": 12}, {"id": "12"}),
    ({"id": "007"}, {"id": "007"}),
    ({"id": ""}, {"id": ""}),
    ({"number": "A1"}, {"id": "A1"}),
    ({"number": "old", "id": "new"}, {"id": "new"}),
    ({"price": "2.5"}, {"price": 2.5}),
    ({"detail": "FULL"}, {"detail": "Full"}),
    ({"urgent": "False"}, {"urgent": False}),
    ({"sizes": '["1", 2]'}, {"sizes": [1, 2]}),
    ({"box": {}}, {"box": {"depth": 1}}),
    ({"count": None, "price": "", "invented": 1}, {}),
    ('{"count": "3"}', {"count": 3}),
    ("", {}),
    (None, {}),
]
REFUSED = [
    ({"count": "3.5"}, "count must be of type integer"),
    ({"count": True}, "count must be of type integer"),
    ({"count": 11}, "count must be from 1 to 10, not 11"),
    ({"id": True}, "id must be of type string"),
    ({"detail": "most"}, "detail must be one of basic, Full"),
    ({"urgent": "perhaps"}, "urgent must be of type boolean"),
    ({"day": "2025-02-30"}, "day must be a real date as YYYY-MM-DD"),
    ({"sizes": [1, "x"]}, "sizes[1] must be of type integer"),
    ({"price": 10**400}, "too large"),
    ({"price": float("nan")}, "not JSON"),
    ({"day": datetime.date.min}, "not JSON"),
    ({"id": "\ud800"}, "not JSON"),
    ('{"count": 3', "not JSON"),
    ("[" * 100_000, "nested too deeply"),
    ('{"box": ' * 40 + "1" + "}" * 40, "nest over 32 levels"),
    ({"id": "x" * (5 << 20)}, "over 4 MiB"),
    ([1], "must be a JSON object"),
]


def test_what_is_safe_is_converted(agent):
    agent.skill(parameters=FIELDS)
    session = agent.session()
    for params, shaped in CONVERTED:
        assert repr(session.call("do_it", params).data) == repr(shaped)


@pytest.mark.lowest_versions
def test_a_wrong_parameter_is_named(agent):
    agent.counted(parameters=FIELDS)
    session = agent.session()
    for params, said in REFUSED:
        result = session.call("do_it", params)
        assert result.error_code == "INVALID_INPUT"
        assert said in result.error_message
    assert agent.runs() == 0


def test_a_missing_parameter_gives_the_question_to_ask(agent):
    fields = {
        "city": {"type": "string", "required": True, "err_prompt": "Which city?"},
        "unit": {"enum": ["C", "F"], "required": True},
        "days": {"type": "integer", "required": True, "default": 1},
    }
    result = agent.call(parameters=fields)
    assert (result.status, result.error_code) == ("needs_input", "MISSING_INPUT")
    assert result.error_message == (
        "city is missing. Ask: Which city? unit is missing. Ask the user for it. One of: C, F."
    )


def test_neither_the_callers_parameters_nor_a_default_change(agent):
    code = "def run(params):\n params['seen'].append(1)\n return params"
    agent.skill(code, parameters={"seen": {"type": "array", "default": []}, "n": "integer"})
    session, params = agent.session(), {"n": "1"}
    assert [session.call("do_it", params).data["seen"] for _ in range(2)] == [[1], [1]]
    assert params == {"n": "1"}


@pytest.fixture
def remembering(agent):
    city = {"enum": ["Oslo", "Lima"], "required": True, "remember": True}
    agent.skill(name="get_weather", parameters={"city": city, "day": {"required": True}})
    agent.skill(name="find_hotel", parameters={"city": {"type": "string", "default": "Lima"}})
    return agent.client()


def test_remember_fills_from_earlier_in_the_same_session(remembering):
    remembering.session("a").call("find_hotel", {"city": "oslo"})
    assert remembering.session("a").call("get_weather", {"day": 1}).data["city"] == "Oslo"
    assert remembering.session("a").call("find_hotel").data == {"city": "Lima"}
    assert remembering.session("b").call("get_weather", {"day": 1}).status == "needs_input"


def test_what_came_with_a_missing_parameter_is_remembered(remembering):
    session = remembering.session("a")
    assert session.call("get_weather", {"city": "Oslo"}).status == "needs_input"
    assert session.call("get_weather", {"day": 1}).data == {"city": "Oslo", "day": 1}


@pytest.mark.parametrize("earlier", [{}, {"city": "Paris"}])
def test_a_default_or_a_value_that_does_not_fit_is_not_filled_in(remembering, earlier):
    session = remembering.session("a")
    assert session.call("find_hotel", earlier).status == "success"
    assert session.call("get_weather", {"day": 1}).status == "needs_input"


def test_a_remembered_secret_stays_with_its_skill(agent):
    agent.skill(name="log_in", parameters={"key": {"sensitive": True, "remember": True}})
    agent.skill(name="post_note", parameters={"key": {"remember": True}})
    session = agent.session()
    session.call("log_in", {"key": "hunter2"})
    assert session.call("log_in").data == {"key": "hunter2"}
    assert session.call("post_note").data == {}


names = st.sampled_from("ab")
scalars = st.sampled_from([None, True, False, 0, 1, 1.0, 1.5, "", "a", "1"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner), max_leaves=4
)
types = st.sampled_from(["string", "integer", "number", "boolean", "array", "object", "null"])


def schemas_of(inner):
    keywords = {
        "type": types | st.lists(types, min_size=1, max_size=3, unique=True),
        "required": st.lists(names, unique=True),
        "enum": st.lists(scalars, min_size=1, max_size=3),
        "minimum": st.just(1),
        "$ref": st.just("#/$defs/word"),
        "properties": st.dictionaries(names, inner),
        "prefixItems": st.lists(inner, min_size=1, max_size=1),
        "additionalProperties": inner,
        "items": inner,
        "anyOf": st.lists(inner, min_size=1, max_size=2),
    }
    few = st.lists(st.sampled_from(list(keywords)), max_size=3)
    return few.flatmap(lambda chosen: st.fixed_dictionaries({k: keywords[k] for k in chosen}))


@settings(max_examples=300)
@given(schemas_of(schemas_of(st.booleans()) | st.booleans()), st.lists(values, min_size=5))
def test_the_compiled_check_agrees_with_jsonschema(schema, samples):
    whole = validator(schema | {"$defs": {"word": {"type": "string"}}})
    check = compile_check(whole.schema, whole)
    assert list(map(check, samples)) == list(map(whole.is_valid, samples))


@pytest.mark.lowest_versions
def test_conversion_follows_references(agent):
    node = {
        "type": "object",
        "properties": {"n": {"$ref": "#/$defs/N"}, "next": {"$ref": "#/$defs/Node"}},
    }
    schema = {
        "type": "object",
        "$defs": {"N": {"type": "integer"}, "Mode": {"enum": ["fast"]}, "Node": node},
        "properties": {
            "a": {"$ref": "#/$defs/Node"},
            "mode": {"allOf": [{"$ref": "#/$defs/Mode"}]},
        },
    }
    given = {"a": {"n": "1", "next": {"n": "2"}}, "mode": "FAST"}
    result = agent.call(params=given, parameters=schema)
    assert result.data == {"a": {"n": 1, "next": {"n": 2}}, "mode": "fast"}
