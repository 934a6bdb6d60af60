from contextlib import closing

import pytest

from skillramp.catalog.site.pages import plan_editor
from tests.catalog.site.shop import stock
from tests.support.catalog import Catalog
from tests.support.identity_provider import ENVIRONMENT, IdentityProvider
from tests.support.market import Market


@pytest.fixture(autouse=True)
def _short_forecasts(monkeypatch):
    monkeypatch.setattr(plan_editor, "_RUNS", 2)


@pytest.fixture
def shop(catalog):
    return stock(catalog)


@pytest.fixture(scope="session")
def window(tmp_path_factory):
    """One shop for all the tests that only look."""
    folder = tmp_path_factory.mktemp("window")
    catalog = stock(Catalog(Market(folder / "market"), f"sqlite:///{folder}/db"))
    yield catalog
    catalog.store.close()


@pytest.fixture(scope="session")
def _running_provider():
    with closing(IdentityProvider()) as running:
        yield running


@pytest.fixture
def provider(_running_provider, monkeypatch):
    """An OpenID provider. Write its `settings()` to catalog/catalog.yaml."""
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return _running_provider
