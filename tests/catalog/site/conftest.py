import pytest

from tests.catalog.site.shop import stock
from tests.support.catalog import Catalog
from tests.support.market import Market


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
