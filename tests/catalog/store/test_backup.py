import sqlite3
import threading
from contextlib import closing

import pytest
import sqlalchemy as sa

from skillramp.catalog.store.backup import back_up, restore
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.tables import events, metadata, totals
from tests.support.catalog import QUICK_PLAN, Catalog, call

SESSIONS = [f"s{number}" for number in range(20)]


@pytest.fixture
def busy(catalog, market):
    market.write("rollout/defaults.yaml", QUICK_PLAN)
    for version in ("1.0.0", "1.1.0"):
        market.skill(version=version, description="Use for 订单.")
        catalog.publish()
    catalog.report(*map(call, SESSIONS))
    catalog.tick(1)
    catalog.steer("set", percent=1)
    return catalog


def answers(catalog):
    paths = ("skills/query_order", "skills/query_order/1.1.0/archive", "rollouts/query_order")
    pages = [catalog.get(f"/api/v1/{path}", "operator").data for path in (*paths, "audit")]
    return pages, [catalog.resolve(session) for session in SESSIONS]


def contents(store):
    with store.read() as connection:
        return {
            name: connection.execute(sa.select(table).order_by(*table.primary_key)).all()
            for name, table in metadata.tables.items()
        }


@pytest.mark.both_databases
def test_a_backup_serves_the_same_on_the_other_kind_of_database(busy, market, postgres, tmp_path):
    other = postgres.new_database() if busy.store.is_sqlite else f"sqlite:///{tmp_path}/other.db"
    market.cli("backup", tmp_path / "b 100%?#", env={"SKILLRAMP_DB": busy.url})
    done = market.json("restore", tmp_path / "b 100%?#", env={"SKILLRAMP_DB": other})
    assert done == {"releases": 2, "rollouts": 1, "sessions": 20, "events": 20}

    restored = Catalog(market, other)
    with closing(restored.store):
        restored.secrets, restored.clock.now = busy.secrets, busy.clock.now
        assert contents(restored.store) == contents(busy.store)
        assert answers(restored) == answers(busy)
        # Each goes its own way from here, and never under the other's revision.
        for each in (busy, restored):
            each.steer("rollback")
        assert restored.resolve("new")["revision"] != busy.resolve("new")["revision"]


@pytest.mark.both_databases
def test_a_backup_taken_under_traffic_is_one_moment(busy, tmp_path):
    done = threading.Event()

    def traffic():
        while not done.is_set():
            busy.report(call("s1"))

    agent = threading.Thread(target=traffic)
    agent.start()
    try:
        back_up(busy.store, tmp_path / "backup")
    finally:
        done.set()
        agent.join()
    with closing(Store.at(tmp_path / "new.db")) as store:
        counts = restore(tmp_path / "backup", store)
        with store.read() as connection:
            total = sa.select(sa.func.sum(totals.c.count)).where(totals.c.metric == "outcome")
            assert connection.scalar(total) == counts[events.name] > 20


def test_nothing_is_overwritten_but_an_earlier_backup(busy, market, tmp_path):
    env = {"SKILLRAMP_DB": busy.url}
    before = contents(busy.store)
    for _ in range(2):
        market.cli("backup", "nightly", env=env)
    assert (market.root / "nightly").stat().st_mode & 0o077 == 0
    for file in (tmp_path / "catalog.db", market.root / ".gitignore"):
        assert "is not a backup" in market.cli("backup", file, env=env, exit_code=1).stderr
    assert "not empty" in market.cli("restore", "nightly", env=env, exit_code=1).stderr
    assert contents(busy.store) == before
    assert "has no database" in market.cli("backup", "nightly", exit_code=2).stderr


def test_a_bad_backup_restores_nothing(busy, market):
    file = market.root / "backup"
    back_up(busy.store, file)
    whole = file.read_bytes()
    for damaged in (b"", b"some text", whole[: len(whole) // 2], whole[:-4096] + bytes(4096)):
        market.write("bad", damaged)
        assert "damaged, or is not a backup" in market.cli("restore", "bad", exit_code=2).stderr
    market.write("newer", whole)
    with closing(sqlite3.connect(market.root / "newer")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "newer skillramp" in market.cli("restore", "newer", exit_code=2).stderr
    assert market.json("restore", "backup")["releases"] == 2
    assert file.read_bytes() == whole
