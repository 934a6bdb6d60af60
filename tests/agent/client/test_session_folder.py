import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from skillramp import Client
from tests.support.engineer import write_instructions
from tests.support.project import tree


def names(folder):
    return sorted(each.name for each in folder.iterdir())


def text(folder):
    return (folder / "write-notes/SKILL.md").read_text()


@pytest.fixture
def arms(hub):
    """A client, and a session on each arm of a canary of write-notes."""
    hub.release()
    for version in ("1.0.0", "1.1.0"):
        write_instructions(hub.catalog.market, version=version)
        hub.catalog.publish()
    hub.catalog.tick()
    client = hub.client()
    sessions = (client.session(f"s{number}") for number in range(12))
    by_version = {each.active_version("write-notes"): each for each in sessions}
    return client, by_version["1.0.0"], by_version["1.1.0"]


def test_a_rollback_gives_another_folder_and_a_use_is_of_what_was_loaded(hub, arms):
    client, stable, canary = arms
    first = asyncio.run(canary.afolder())
    assert names(first) == ["write-notes"]
    assert "Text of 1.1.0" in text(first) and "Text of 1.0.0" in text(stable.folder())
    assert not [path for path in hub.requests if "query_order" in path]
    before = tree(first)
    hub.catalog.steer("rollback", "write-notes")
    client.refresh()
    canary.used("write-notes")
    assert canary.folder() == stable.folder() != first
    canary.used("write_notes")
    canary.used("no-such-skill")
    assert tree(first) == before
    client.flush()
    assert hub.events("type", "version") == [("call", "1.1.0"), ("call", "1.0.0")]


def test_threads_share_one_folder_and_an_edited_one_is_not_handed_out_again(arms):
    session = arms[1]
    with ThreadPoolExecutor(8) as threads:
        (first,) = set(threads.map(lambda _: session.folder(), range(8)))
    assert names(first.parent) == [first.name]
    (first / "write-notes/output.txt").write_text("A script left this.")
    assert session.folder() == first
    (first / "write-notes/SKILL.md").write_text("Edited.")
    second = session.folder()
    assert "Text of 1.0.0" in text(second) and text(first) == "Edited."
    shutil.copytree(second / "write-notes", second / "planted")
    assert names(session.folder()) == ["write-notes"]


def test_a_skill_that_cannot_be_fetched_is_left_out_until_it_can(hub, arms, caplog):
    hub.down()
    assert names(arms[1].folder()) == []
    assert "write-notes is left out" in caplog.text
    hub.up()
    assert names(arms[1].folder()) == ["write-notes"]


def test_a_listing_that_an_earlier_release_stored_has_no_type(arms):
    client, session, _ = arms
    for state in client._core.source.snapshot.skills.values():
        for version, offer in state.offers.items():
            state.offers[version] = replace(offer, listing=replace(offer.listing, type=""))
    assert names(session.folder()) == ["write-notes"]


def test_permissions_cards_and_prerequisites_hold_for_a_folder(market):
    write_instructions(market, permission="notes.write")
    write_instructions(market, "写周报")
    market.skill(requires=["写周报"])
    with Client.local(market.root) as client:
        session, granted = client.session("a"), client.session("b", grants="notes.write")
        (chinese,) = names(session.folder())
        assert names(granted.folder()) == [chinese, "write-notes"]
        assert names(granted.folder(granted.route("write-notes", k=1))) == ["write-notes"]
        assert session.call("query_order").error_code == "PREREQUISITE_MISSING"
        session.used(chinese)
        assert session.call("query_order").status == "success"
