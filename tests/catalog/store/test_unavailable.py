"""A database that is locked, full, frozen or deleted refuses quickly, and `/healthz` says so."""

import contextlib
import os
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
import sqlalchemy as sa

from skillramp.catalog.controller import tick
from skillramp.catalog.store import database as database_module
from skillramp.catalog.store import lease, view, write_queue
from skillramp.catalog.store.database import Store, Unavailable
from skillramp.core import limits
from tests.support.catalog import Catalog, call


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(write_queue, "STALL_S", 0.1)
    monkeypatch.setattr(limits, "DATABASE_LOCK_S", 1)


def publish(catalog, market):
    market.skill()
    catalog.publish()
    market.skill(version="1.1.0")
    catalog.publish()
    catalog.resolve("known")
    catalog.status()


@pytest.mark.both_databases
def test_behind_another_programs_lock_few_writers_wait_and_all_are_refused(
    short_waits, catalog, market
):
    def write():
        with pytest.raises(Unavailable), catalog.store.write() as connection:
            connection.exec_driver_sql("UPDATE catalog SET announced = announced")

    publish(catalog, market)
    other = Store(catalog.url)
    with contextlib.closing(other), other.write() as connection, ThreadPoolExecutor(12) as pool:
        connection.exec_driver_sql("UPDATE catalog SET announced = announced")
        writers = [pool.submit(write) for _ in range(12)]
        ended = as_completed(writers, 20)
        for _ in range(12 - limits.DATABASE_WRITERS):
            next(ended).result()
        assert not all(writer.done() for writer in writers)
        catalog.node.watcher.expire()
        catalog.get("/api/v1/index")
        assert catalog.resolve("known")["active_version"]
        assert [writer.result() for writer in ended] == [None] * limits.DATABASE_WRITERS
    catalog.get("/healthz", status=503)
    catalog.clock.now += database_module.FAILING_FOR_S
    assert catalog.report(call("known"))["accepted"] == 1
    catalog.get("/healthz")


def test_the_first_write_that_a_full_database_refuses_makes_the_node_unhealthy(catalog, market):
    publish(catalog, market)
    sa.event.listen(
        catalog.store._engine, "checkout", lambda db, *_: db.execute("PRAGMA max_page_count = 1")
    )
    catalog.get("/healthz")
    catalog.post("/api/v1/events", "agent", status=503, events=[call(f"s{n}") for n in range(500)])
    assert catalog.get("/healthz", status=503).json == {"error": "the database takes no writes"}


@pytest.mark.lowest_versions
def test_a_frozen_postgresql_is_unavailable(market, postgres, monkeypatch):
    monkeypatch.setattr(view, "_ANSWER_WITHIN_S", 0.2)
    catalog = Catalog(market, postgres.new_database())
    publish(catalog, market)
    with catalog.store.read() as connection:
        query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        backends = connection.exec_driver_sql(query).scalars().all()

    def send(how):
        for pid in backends:
            os.kill(pid, how)

    with ThreadPoolExecutor(1) as thread:
        try:
            send(signal.SIGSTOP)
            catalog.node.watcher.expire()
            thread.submit(catalog.get, "/healthz", status=503).result(30)
        finally:
            send(signal.SIGCONT)
    catalog.node.watcher.expire()
    catalog.get("/healthz")
    catalog.store.close()


@pytest.fixture
def local(market):
    """A catalog whose database is in the marketplace's own state folder."""
    Store.of(market.root).close()
    catalog = Catalog(market, f"sqlite:///{market.root}/.skillramp/catalog.db")
    publish(catalog, market)
    catalog.steer("rollback")
    yield catalog
    catalog.store.close()


def test_after_git_clean_nothing_is_acknowledged_and_a_restart_loses_nothing(local, market):
    market.git("clean", "-xdf")
    local.steer("start", status=503)
    local.node.watcher.expire()
    local.get("/healthz", status=503)
    with pytest.raises(Unavailable, match="restart the server"), local.store.read():
        pass
    local.store.close()
    market.cli("sync")
    status = market.json("rollout", "status", "query_order")
    assert (status["stable"], status["state"]) == ("1.0.0", "rolled_back")
    assert market.git("status", "--porcelain") == ""


@pytest.mark.parametrize("fault", ["replaced", "log deleted"])
def test_where_another_file_is_in_its_place_the_data_is_saved_beside_it(local, market, fault):
    folder = market.root / ".skillramp"
    if fault == "replaced":
        shutil.rmtree(folder)
        folder.mkdir()
        sqlite3.connect(folder / "catalog.db").close()
    else:
        (folder / "catalog.db-wal").unlink()
    with pytest.raises(Unavailable, match="restore that file"), local.store.write():
        pass
    (rescued,) = folder.glob("rescued-*.db")
    env = {"SKILLRAMP_DB": f"sqlite:///{market.root.parent}/restored.db"}
    market.cli("restore", rescued, env=env)
    assert market.json("rollout", "status", "query_order", env=env)["state"] == "rolled_back"


def test_a_controller_that_stops_shows_in_health_status_site_and_metrics(
    catalog, market, monkeypatch
):
    def looks_healthy():
        catalog.node.watcher.expire()
        return [
            catalog.get("/healthz", status=None).status_code == 200,
            "controller has stopped" not in " ".join(catalog.status()["notes"]),
            "controller has stopped" not in catalog.get("/").text,
            "skillramp_leader 1.0" in catalog.get("/metrics").text,
        ]

    publish(catalog, market)
    catalog.node._controller_job()
    assert all(looks_healthy())
    catalog.clock.now += lease.SILENT_S + 1
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(tick, "tick", lambda *_: 1 / 0)
        catalog.node._controller_job()
    assert not any(looks_healthy())
    catalog.node._controller_job()
    assert all(looks_healthy())


def test_the_first_tick_after_an_outage_does_not_count_it_as_a_hold(catalog, market):
    def run_for(seconds):
        for _ in range(seconds // 5):
            catalog.clock.now += 5
            catalog.node._controller_job()
        return catalog.status()["percent"]

    steps = [{"percent": 5, "hold": "1m"}, {"percent": 50}]
    market.write("rollout/defaults.yaml", {"steps": steps, "window": "30s"})
    publish(catalog, market)
    catalog.report(*(call(f"s{n}") for n in range(1000)))
    assert run_for(5) == 5
    catalog.clock.now += 3600
    assert run_for(10) == 5
    assert run_for(180) == 50
