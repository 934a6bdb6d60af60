import pytest

from skillramp.core.skill.sensitive_values import HIDDEN, mask, sensitive_values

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
