import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.catalog import Catalog
from tests.support.market import Market
from tests.support.postgres import Postgres
from tests.support.server import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _away_from_the_users_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("SKILLRAMP_"):
                patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("SKILLRAMP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def market(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLRAMP_CACHE", str(tmp_path / "cache"))
    return Market(tmp_path / "market")


@pytest.fixture
def server(market):
    """A real `skillramp serve` on `market`. Commit something, then `server.start()`."""
    server = Server(market)
    yield server
    server.stop()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture
def database(request, tmp_path):
    """An empty database's URL: SQLite, and PostgreSQL too for a test marked `both_databases`."""
    if getattr(request, "param", "sqlite") == "postgresql":
        return request.getfixturevalue("postgres").new_database()
    return f"sqlite:///{tmp_path / 'catalog.db'}"


@pytest.fixture
def catalog(market, database):
    catalog = Catalog(market, database)
    yield catalog
    catalog.store.close()


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases"):
        metafunc.parametrize("database", ["sqlite", "postgresql"], indirect=True)
