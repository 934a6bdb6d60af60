"""Real processes that are killed, frozen, or left without their database."""

import itertools
import resource
import signal
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

from skillramp import Client
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.lease import LEASE_S
from skillramp.catalog.store.tables import audit, catalog, events
from tests.support.catalog import QUICK_PLAN, call
from tests.support.crashes import Crashes
from tests.support.postgres import Postgres
from tests.support.server import Server, eventually
from tests.support.shared_clock import SharedClock


def scalars(database, query):
    with closing(Store(database)) as store, store.read() as connection:
        return connection.scalars(query).all()


@pytest.mark.both_databases
def test_a_kill_at_any_moment_loses_nothing_and_repeats_nothing(market, database):
    happened = Crashes(market, database).run(kills=3)
    assert happened["releases"] == 50
    assert happened["events"] > 0 and happened["steps"] > 0


def test_a_second_node_takes_over_from_a_killed_and_from_a_frozen_one(
    market, postgres, request, tmp_path
):
    database, clock = postgres.new_database(), SharedClock(tmp_path / "clock")
    a, b = (Server(market, env={"SKILLRAMP_DB": database}, clock=clock) for _ in range(2))
    request.addfinalizer(a.stop)
    request.addfinalizer(b.stop)
    market.write("rollout/defaults.yaml", QUICK_PLAN | {"steps": [{"percent": 50, "hold": "1h"}]})
    market.skill()
    market.commit()
    token = a.token()
    a.start()
    b.start()
    market.skill(version="1.1.0")
    market.skill("draw_chart")
    a.publish()
    given, numbers = {}, itertools.count()

    def version(node, session):
        answer = node.post("/api/v1/resolve", token, session=session, skill="query_order")
        return answer.json()["active_version"]

    def traffic(node, fails=None):
        session = f"s{next(numbers)}"
        given[session] = version(node, session)
        event = call(session, code="TIMEOUT" if given[session] == fails else None)
        assert node.post("/api/v1/events", token, events=[event]).json()["accepted"] == 1
        return node.get("/api/v1/rollouts/query_order", token).json()["state"]

    def leads(node):
        return f":{node.port}:" in scalars(database, sa.select(catalog.c.leader))[0]

    for node in (a, b) * 10:
        traffic(node)
    assert leads(a)
    a.stop(signal.SIGKILL)
    clock.skip(LEASE_S)
    market.skill("draw_chart", "1.1.0")
    market.commit()
    eventually(lambda: traffic(b) and b.get("/api/v1/skills/draw_chart/1.1.0").is_success)
    a.start()
    assert leads(b)
    assert all(version(node, s) == v for s, v in given.items() for node in (a, b))

    b.signal(signal.SIGSTOP)
    clock.skip(LEASE_S)
    eventually(lambda: traffic(a, fails="1.1.0") == "rolled_back", 60)
    b.signal(signal.SIGCONT)
    eventually(lambda: "lost the lease" in b.log.read_text())
    on_canary = next(session for session in given if given[session] == "1.1.0")
    eventually(lambda: version(b, on_canary) == "1.0.0")  # its copy may be a moment old
    assert {version(node, session) for session in given for node in (a, b)} == {"1.0.0"}
    ended = sa.select(audit.c.actor).where(audit.c.state == "rolled_back")
    assert scalars(database, ended) == ["controller"]


def outlasts(market, database, fault):
    market.skill()
    market.commit()
    server = Server(market, env={"SKILLRAMP_DB": database})
    try:
        token = server.token()
        with Client(server.start().url, token) as client:
            assert client.session("before").call("query_order").status == "success"
            with fault(server):
                market.skill(version="1.1.0")
                market.commit()
                for session in ("before", "during"):
                    assert client.session(session).call("query_order").status == "success"
                refused = server.post("/api/v1/events", token, events=[call("other")])
                assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
                assert refused.json() == {"error": "the database is unavailable"}
                assert not client.flush()
                eventually(lambda: server.get("/healthz").status_code == 503)
            eventually(client.flush)
            eventually(lambda: server.get("/api/v1/skills/query_order/1.1.0").is_success)
            eventually(server.is_ready)
    finally:
        server.stop()
    assert sorted(scalars(database, sa.select(events.c.session))) == ["before", "before", "during"]


def test_agents_outlast_a_database_that_stops(market):
    with Postgres() as postgres:

        @contextmanager
        def stopped(_):
            postgres.stop()
            yield
            postgres.start()

        outlasts(market, postgres.new_database(), stopped)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits a running process")
def test_agents_outlast_a_full_disk(market, database):
    @contextmanager
    def full(server):
        """No file of the worker may take another byte: neither its database nor its log."""
        children = Path(f"/proc/{server.process.pid}/task").glob("*/children")
        workers = [int(pid) for file in children for pid in file.read_text().split()]
        for pid in workers:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        yield
        for pid in workers:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    outlasts(market, database, full)
