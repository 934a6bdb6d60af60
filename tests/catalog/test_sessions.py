import pytest
import sqlalchemy as sa

from skillramp.catalog.store import expiry
from skillramp.catalog.store.tables import revisions, sessions
from tests.support.catalog import Catalog

pytestmark = pytest.mark.both_databases

HOUR = 3600


@pytest.fixture
def moved_on(catalog, market):
    """Session `a` began on 1.0.0, and 1.1.0 has been promoted since."""
    market.skill()
    catalog.publish()
    catalog.first = catalog.resolve("a")
    market.skill(version="1.1.0")
    market.skill("draw_chart", "2.0.0")
    catalog.publish()
    catalog.steer("promote")
    return catalog


def count(catalog, table):
    with catalog.store.read() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def version_after(catalog, hours):
    catalog.clock.now += hours * HOUR
    return catalog.resolve("a")["active_version"]


def test_another_node_gives_the_same_answer(moved_on):
    other = Catalog(moved_on.market, moved_on.url)
    other.secrets = moved_on.secrets
    assert other.resolve("a") == moved_on.first
    other.store.close()


def test_a_skill_newer_than_the_session_gives_its_first_stable(moved_on, market):
    market.skill("draw_chart", "2.1.0")
    moved_on.publish()
    moved_on.steer("promote", "draw_chart")
    assert moved_on.resolve("a", "draw-chart")["active_version"] == "2.0.0"


def test_a_session_belongs_to_its_token(moved_on):
    assert moved_on.resolve("a", by=moved_on.token("second"))["active_version"] == "1.1.0"


def test_it_expires_after_an_idle_day(moved_on):
    assert [version_after(moved_on, hours) for hours in (24, 24, 25)] == ["1.0.0", "1.0.0", "1.1.0"]


def test_it_expires_after_a_week_however_busy(moved_on):
    assert [version_after(moved_on, 21) for _ in range(8)] == ["1.0.0"] * 7 + ["1.1.0"]


def test_readers_and_visitors_store_nothing_but_may_name_a_revision(moved_on):
    for caller in (None, moved_on.token("reader", "reader")):
        assert moved_on.resolve("b", by=caller)["active_version"] == "1.1.0"
        assert (
            moved_on.resolve("b", by=caller, revision=moved_on.first["revision"]) == moved_on.first
        )
    assert count(moved_on, sessions) == 1


def test_the_sweep_deletes_only_what_no_session_can_hold(moved_on):
    for _ in range(7):
        expiry.sweep(moved_on.store)
        assert version_after(moved_on, 23) == "1.0.0"
    moved_on.clock.now += 25 * HOUR
    expiry.sweep(moved_on.store)
    assert (count(moved_on, sessions), count(moved_on, revisions)) == (0, 1)
    assert version_after(moved_on, 0) == "1.1.0"


def test_many_sessions_are_stored_at_once_and_a_known_one_keeps_its_revision(catalog):
    revisions = []
    for version in ("1.0.0", "1.1.0"):
        catalog.market.skill(version=version)
        catalog.publish()
        revisions.append(catalog.resolve(version)["revision"])
    old, new = revisions

    def begin(by, wanted, status=200):
        return catalog.post("/api/v1/sessions/batch", by, status=status, revisions=wanted).json

    wanted = {"offline": old, "1.1.0": old, "会话": "unknown"}
    assert begin("agent", wanted)["revisions"] == {"offline": old, "1.1.0": new, "会话": new}
    assert catalog.resolve("offline")["revision"] == old
    assert begin(None, {"visitor": old})["revisions"] == {"visitor": old}
    assert catalog.resolve("visitor", by=None)["revision"] == new
    assert begin("agent", {})["revisions"] == {}
    begin("agent", {"a\0": old}, status=400)
    begin("agent", dict.fromkeys(map(str, range(1001)), old), status=400)
