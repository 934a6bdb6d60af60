"""A catalog's skill runs only in a sandbox, unless the host says otherwise."""

import pytest

from skillramp import Client, SkillrampError
from tests.support.sandbox import use_sandbox


@pytest.fixture(autouse=True)
def no_sandbox(hub, monkeypatch):
    hub.release()
    use_sandbox(monkeypatch, "none")


@pytest.mark.parametrize(
    ("variable", "chosen", "from_catalog", "from_working_tree"),
    [
        ("", None, "UNAVAILABLE", None),
        (" Off ", None, None, None),
        ("on", None, "UNAVAILABLE", "UNAVAILABLE"),
        ("", False, None, None),
        ("off", True, "UNAVAILABLE", "UNAVAILABLE"),
    ],
)
def test_who_decides(hub, monkeypatch, variable, chosen, from_catalog, from_working_tree):
    monkeypatch.setenv("SKILLRAMP_SANDBOX", variable)
    with (
        Client(hub.url, hub.token(), require_sandbox=chosen) as remote,
        Client.local(hub.catalog.market.root, require_sandbox=chosen) as local,
    ):
        codes = [each.session("a").call("query_order").error_code for each in (remote, local)]
    assert codes == [from_catalog, from_working_tree]


def test_the_log_says_so_at_start_up(hub, caplog):
    hub.client()
    assert "SKILLRAMP_SANDBOX=off" in caplog.text


def test_another_value_is_refused(hub, monkeypatch):
    monkeypatch.setenv("SKILLRAMP_SANDBOX", "false")
    with pytest.raises(SkillrampError, match="must be on or off, not 'false'"):
        hub.client()


def test_review_stops_only_if_it_is_told_to(hub):
    market = hub.catalog.market
    market.skill("track_parcel", tier="L1")
    market.cli("review")
    refused = market.cli("review", env={"SKILLRAMP_SANDBOX": "on"}, exit_code=2)
    assert "no sandbox holds" in refused.stderr
