"""A page's cost must not grow with the calls that it does not show."""

import sqlalchemy as sa

from skillramp.catalog.insight.records import latest_reasons
from skillramp.core.snapshot import Caller
from tests.support.catalog import Catalog


def test_a_skills_feedback_is_found_without_reading_its_calls(market, tmp_path):
    market.skill()
    market.commit()
    catalog = Catalog(market, f"sqlite:///{tmp_path}/plans.db")
    catalog.node.sync()
    view, sent = catalog.node.watcher.current().view, []
    with catalog.store.read() as connection:
        engine = connection.engine
    sa.event.listen(engine, "before_cursor_execute", lambda *given: sent.append(given[2:4]))

    latest_reasons(catalog.store, view, Caller("ops", "operator"), "query_order")

    statement, values = next(each for each in sent if "FROM events" in each[0])
    with catalog.store.read() as connection:
        plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values).all()
    assert "events_with_reason" in str(plan)
