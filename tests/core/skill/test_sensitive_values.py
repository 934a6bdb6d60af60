import pytest

from skillramp.core.skill.sensitive_values import HIDDEN, hide, mask, sensitive_values

MARKED = {"properties": {"pin": {"sensitive": True}}}
SCHEMAS = {
    "$ref": {"$ref": "#/$defs/card", "$defs": {"card": MARKED}},
    "dependentSchemas": {"dependentSchemas": {"kind": MARKED}},
    **{keyword: {keyword: [MARKED]} for keyword in ("anyOf", "oneOf", "allOf")},
    **{keyword: {keyword: MARKED} for keyword in ("not", "if", "then", "else")},
}


@pytest.mark.parametrize("keyword", SCHEMAS)
def test_a_mark_counts_in_every_schema_that_applies_to_the_value(keyword):
    params = {"kind": "debit", "pin": "4821"}
    assert sensitive_values(SCHEMAS[keyword], params) == {"4821"}
    assert mask(SCHEMAS[keyword], params) == {"kind": "debit", "pin": HIDDEN}


@pytest.mark.parametrize(
    ("secrets", "value", "hidden"),
    [
        (["7351"], "pin 007351, ００７３５１.", "pin [hidden], [hidden]."),
        (["００７３５１"], [7351, 7351.0, "7351", 17351], [HIDDEN, HIDDEN, HIDDEN, 17351]),
        (["4111111111111111"], "4111 1111-1111 1111 or 1 2", "[hidden] or 1 2"),
        (["4821"], "4821 5 times", "[hidden] 5 times"),
        (["hunter2"], "İ BAD_HUNTER2 İ", "İ BAD_[hidden] İ"),
        (["4821", "8219", "den"], "48219 [hidden]", "[hidden] [hidden]"),
        (["0001"], [1, "1 of 0001", True], [1, "1 of [hidden]", True]),
    ],
)
def test_a_value_is_hidden_in_each_of_its_spellings(secrets, value, hidden):
    assert hide(value, secrets) == hidden


def test_an_unknown_key_may_be_a_sensitive_one_misspelt():
    schema = {"properties": {"id": {}, "password": {"sensitive": True}}}
    assert sensitive_values(schema, {"id": "A1", "pw": "a"}) == {"a"}
    assert sensitive_values(schema, {"password": "a", "Pasword": "b", "note": "c"}) == {"a", "b"}
