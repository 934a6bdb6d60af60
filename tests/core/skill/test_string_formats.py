import pytest

from skillramp.core.skill.schema_validator import validator

SPELLINGS = {
    "date-time": (
        "2025-01-31T09:30:00Z|2025-01-31t09:30:00.123456789z|2025-01-31 09:30|2025-01-31|"
        "2025/1/31 9:30 PM|20250131T093000+0800|2025-01-31 09:30:00 UTC|2025年1月31日 9:30|"
        "2016-12-31T23:59:60Z|2025-01-31T09:30+01:00[Europe/Paris]|31 Jan 2025|"
        "Fri, 31 Jan 2025 09:30:00 GMT|January 31, 2025 09:30",
        "tomorrow|01/02/2025|2025-02-30T09:30:00Z|2025-01-31T25:00|2025-01-31 soon|31 Feb 2025| |"
        "31 Jan 2025 29:00|1738315800",
    ),
    "time": (
        "09:30:00Z|09:30:00+08:00|9:30|9:30 pm|9am|24:00|093000",
        "noon|25:00|9:61|13:00 pm|9:30+99:00|2025-01-31",
    ),
    "uri": (
        "https://example.com/a b?q=茶|mailto:ann@example.com|urn:isbn:1|file:///a|http://[::1]:80",
        "example.com|/orders/1|not a uri|https://|note: hello|http://a b/|http://[",
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_format_accepts_each_clear_spelling_and_nothing_else(name):
    good, bad = (each.split("|") for each in SPELLINGS[name])
    check = validator({"format": name})
    assert [each for each in (*good, 5, None, *bad) if check.is_valid(each)] == [*good, 5, None]
