import pytest

from tests.review.test_workflows import workflow

SERVICE = {"type": "service", "code": None, "access": {"network": True}}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"access": {"files": "read", "network": True}}, None),
        ({"access": {"files": "write"}}, "has `files: write`"),
        (SERVICE | {"service": {"url": "https://example.com", "method": "get"}}, None),
        (SERVICE | {"service": {"url": "https://example.com", "method": "DELETE"}}, "than GET"),
    ],
)
def test_a_read_only_skill_declares_no_write(author, keys, cause):
    author.skill(read_only=True, **keys)
    found = author.report("manifest", "read-only").findings
    assert [cause in each.message for each in found] == ([True] if cause else [])


def test_a_step_must_be_read_only_and_stay_so(author):
    author.skill()
    workflow(author, "report_sales", "query_order", read_only=True)
    assert len(author.errors("read-only")) == 1
    author.skill(read_only=True)
    assert author.errors("read-only") == []
    author.market.commit()
    author.skill(version="1.1.0")
    [finding] = author.report("read-only").findings
    assert finding.message == "report_sales is `read_only`, but its step query_order is not"
