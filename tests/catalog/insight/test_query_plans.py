"""A page's cost must not grow with the calls that it does not show."""

import sqlalchemy as sa

from skillramp.catalog.insight.records import latest_reasons
from skillramp.core.protocol.usage import FeedbackQuery
from skillramp.core.snapshot import Caller
from tests.support.catalog import QUICK_PLAN, Catalog, call, feedback


def test_a_skills_feedback_is_found_without_reading_its_calls(market, tmp_path):
    market.skill()
    market.commit()
    catalog = Catalog(market, f"sqlite:///{tmp_path}/plans.db")
    catalog.node.sync()
    view, sent = catalog.node.watcher.current().view, []
    with catalog.store.read() as connection:
        engine = connection.engine
    sa.event.listen(engine, "before_cursor_execute", lambda *given: sent.append(given[2:4]))

    latest_reasons(catalog.store, view, Caller("ops", "operator"), FeedbackQuery("query_order"))

    assert ["events_with_reason" in plan for plan in plans(catalog, sent, "events")] == [True] * 2


def test_the_worst_sessions_and_earlier_feedback_are_found_by_their_indexes(catalog, market):
    market.write("rollout/defaults.yaml", QUICK_PLAN)
    for version in ("1.0.0", "1.1.0"):
        market.skill(version=version)
        catalog.publish()
    catalog.report(*(call(f"s{n}") for n in range(10)))
    with catalog.store.read() as connection:
        engine, sent = connection.engine, []
    sa.event.listen(engine, "before_cursor_execute", lambda *given: sent.append(given[2:4]))

    catalog.report(feedback("s0", False))
    catalog.get("/api/v1/rollouts/query_order/sessions", "operator")

    ranked = plans(catalog, sent, "evidence")
    assert ["evidence_by_badness" in each and "B-TREE" not in each for each in ranked] == [True] * 2
    read = plans(catalog, sent, "events")
    assert read and all("events_by_session" in p or "about_every_skill" in p for p in read), read


def plans(catalog, sent, table):
    queries = [each for each in sent if f"FROM {table}" in each[0]]
    with catalog.store.read() as connection:
        return [
            str(connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values).all())
            for statement, values in queries
        ]
