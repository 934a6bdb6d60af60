import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from skillramp.catalog.controller import tick
from skillramp.catalog.store import lease, migrations, tables
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.transaction import NotLeader
from skillramp.core.errors import SkillrampError

pytestmark = pytest.mark.both_databases


def test_the_migrations_make_the_tables(catalog):
    scripts = ScriptDirectory(str(Path(migrations.__file__).parent))
    assert scripts.get_current_head() == migrations.HEAD
    with catalog.store.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_nodes_that_start_together_migrate_once(database):
    code = f"from skillramp.catalog.store.database import Store; Store({database!r})"
    nodes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]
    assert [node.wait() for node in nodes] == [0, 0, 0]


def test_a_newer_database_is_refused(catalog):
    with catalog.store.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SkillrampError, match="written by a newer skillramp"):
        Store(catalog.url)


def test_releases_and_the_audit_log_are_append_only(catalog, market):
    market.skill()
    catalog.publish()
    for table in (tables.releases, tables.archives, tables.audit):
        first = table.columns[0]
        for statement in (table.delete(), table.update().values({first: first})):
            with (
                pytest.raises(sa.exc.IntegrityError, match="append-only"),
                catalog.store.write() as c,
            ):
                c.execute(statement)


def test_a_failed_transaction_leaves_nothing(catalog):
    with pytest.raises(ZeroDivisionError), catalog.store.write() as connection:
        connection.execute(tables.refusals.insert().values(path="a", message="b"))
        raise ZeroDivisionError
    with catalog.store.read() as connection:
        assert connection.execute(sa.select(tables.refusals)).all() == []


def test_a_token_is_stored_only_as_its_hash(catalog):
    catalog.token("one")
    with catalog.store.read() as connection:
        stored = [connection.execute(sa.select(t)).all() for t in tables.metadata.tables.values()]
    assert "one" in str(stored)
    assert catalog.secrets["one"][4:] not in str(stored)


def test_a_lease_runs_out_nine_seconds_after_it_was_renewed(catalog):
    def holds(node, after_s):
        catalog.clock.now += after_s
        return lease.hold(catalog.store, node)

    assert holds("a", 0) and holds("a", 3)
    assert [holds("b", 8.5), holds("b", 0.5), holds("a", 0)] == [False, True, False]


def test_a_node_that_has_lost_the_lease_cannot_decide_or_sync(catalog, market):
    store = catalog.store
    for version in ("1.0.0", "1.1.0"):
        market.skill(version=version)
        catalog.publish()
    assert (lease.hold(store, "a"), lease.hold(store, "b")) == (True, False)
    catalog.clock.now += 15 * 86400
    assert (lease.hold(store, "b"), lease.hold(store, "a")) == (True, False)
    market.commit()

    with pytest.raises(NotLeader):
        tick.tick(store, "a")
    with pytest.raises(NotLeader):
        catalog.node.sync(leader="a")
    assert "inconclusive" in tick.tick(store, "b")[0]
    lease.release(store, "b")
    assert lease.hold(store, "a")
