"""PostgreSQL databases as an administrator may hand them over."""

import secrets

import psycopg
import pytest

from tests.support.catalog import Catalog, call


@pytest.fixture
def create(postgres):
    """Creates a database and a role with no rights in it, and returns the owner's and its URL."""

    def create(encoding="UTF8"):
        name, host = f"test_{secrets.token_hex(4)}", f"127.0.0.1:{postgres.port}"
        with psycopg.connect(f"postgresql://test@{host}/postgres", autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
            admin.execute(f"CREATE ROLE {name} LOGIN")
        return f"postgresql://test@{host}/{name}", f"postgresql://{name}@{host}/{name}"

    return create


def failure(market, url):
    return market.cli("token", "list", env={"SKILLRAMP_DB": url}, exit_code=2).stderr


@pytest.mark.parametrize("revoked", ["CREATE", "ALL"])
def test_a_role_that_may_not_create_tables_is_told_what_to_grant(create, market, revoked):
    owner, limited = create()
    with psycopg.connect(owner) as admin:
        admin.execute(f"REVOKE {revoked} ON SCHEMA public FROM PUBLIC")
    assert "USAGE and CREATE on the schema" in failure(market, limited)


def test_a_role_that_does_not_own_the_tables_is_told_so(create, market):
    owner, limited = create()
    market.cli("token", "list", env={"SKILLRAMP_DB": owner})
    assert "permission denied for table" in failure(market, limited)


def test_a_sql_ascii_database_keeps_any_text(create, market):
    catalog = Catalog(market, create("SQL_ASCII")[0])
    market.skill(description="用于查询订单 🙂")
    catalog.publish()
    assert catalog.report(call("会话"))["accepted"] == 1
    assert catalog.get("/api/v1/skills/query_order").json["summary"] == "用于查询订单 🙂"
    catalog.store.close()


def test_a_new_database_whose_encoding_lacks_most_characters_is_refused(create, market):
    assert "its encoding is LATIN1" in failure(market, create("LATIN1")[0])
