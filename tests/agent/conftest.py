import itertools
import os

import pytest

from tests.support.catalog import QUICK_PLAN
from tests.support.engineer import Engineer, write_instructions
from tests.support.package_index import PackageIndex


@pytest.fixture
def engineer(catalog, tmp_path, url, token):
    """Someone with an agent token, whose catalog has write-notes 1.0.0."""
    catalog.market.write("rollout/defaults.yaml", QUICK_PLAN)
    write_instructions(catalog.market)
    catalog.publish()
    return Engineer(tmp_path, {"SKILLRAMP_URL": url, "SKILLRAMP_TOKEN": token})


@pytest.fixture
def canary(catalog, engineer):
    """Starts a canary of 1.1.0, and returns a function that finds a new session id for an arm."""
    engineer.connect("write-notes")
    write_instructions(catalog.market, version="1.1.0")
    catalog.publish()
    ids = (f"session-{number}" for number in itertools.count())
    return lambda arm: next(i for i in ids if catalog.resolve(i, "write-notes")["arm"] == arm)


@pytest.fixture
def index(listen, tmp_path, monkeypatch):
    """The only place where uv looks for packages."""
    index = PackageIndex()
    for name in [each for each in os.environ if each.startswith("UV_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{listen(index)}/simple")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    return index
