import gc
import os
import shutil
import sqlite3
import subprocess

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings

from skillramp.catalog.store.database import Store
from tests.support.catalog import Catalog
from tests.support.market import Market
from tests.support.postgres import Postgres
from tests.support.programs import require
from tests.support.project import Project
from tests.support.server import Server
from tests.support.wsgi import Listener

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@sa.event.listens_for(sa.Pool, "connect")
def _do_not_wait_for_the_disk(connection, _):
    """Only a power cut could show the difference. A server in its own process still waits."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous = OFF")


@pytest.fixture(autouse=True, scope="session")
def _away_from_the_users_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("SKILLRAMP_"):
                patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        patch.setenv("SKILLRAMP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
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


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    file = tmp_path_factory.mktemp("migrated") / "catalog.db"
    Store.at(file).close()
    return file


@pytest.fixture(scope="session")
def migrated_postgres(postgres):
    Store(url := postgres.new_database()).close()
    return url


@pytest.fixture
def database(request, tmp_path):
    """An empty database's URL: SQLite, and PostgreSQL too for a test marked `both_databases`.

    For `catalog` it has its tables already, since a copy is much quicker than the migrations.
    """
    fixture, with_tables = request.getfixturevalue, "catalog" in request.fixturenames
    if getattr(request, "param", "sqlite") == "postgresql":
        postgres = fixture("postgres")
        url = postgres.new_database(fixture("migrated_postgres") if with_tables else "template1")
        yield url
        postgres.drop(url)  # Files are quick to delete before the system has written them out.
    else:
        if with_tables:
            shutil.copy(fixture("migrated_sqlite"), tmp_path / "catalog.db")
        yield f"sqlite:///{tmp_path / 'catalog.db'}"


@pytest.fixture
def catalog(market, database):
    catalog = Catalog(market, database)
    yield catalog
    catalog.store.close()


@pytest.fixture
def listen(request):
    """Serves a WSGI app on loopback until the test ends, and returns its address."""

    def start(app):
        listener = Listener(app)
        request.addfinalizer(listener.close)
        return listener.url

    return start


@pytest.fixture
def url(catalog, listen):
    """`catalog` on loopback. Its controller moves only when the test ticks it."""
    return listen(catalog.app)


@pytest.fixture
def token(catalog):
    return catalog.secrets[catalog.token("agent", "agent", ["commerce"])]


@pytest.fixture
def project(tmp_path, url, token):
    return Project(tmp_path / "project", {"SKILLRAMP_URL": url, "SKILLRAMP_TOKEN": token})


@pytest.fixture
def npm_client(tmp_path):
    """Runs one in an empty folder, with a home of its own and no telemetry."""

    def run(program, *args):
        folder = tmp_path / "npm"
        (folder / "home").mkdir(parents=True, exist_ok=True)
        quiet = {"HOME": str(folder / "home"), "DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}
        done = subprocess.run(
            [require(program), *map(str, args)],
            cwd=folder,
            env={k: v for k, v in os.environ.items() if not k.startswith("XDG_")} | quiet,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return folder, done.stdout

    return run


def pytest_collection_finish():
    """Spares each garbage collection a walk through all the libraries that the tests import."""
    gc.freeze()


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_databases"):
        metafunc.parametrize("database", ["sqlite", "postgresql"], indirect=True)
