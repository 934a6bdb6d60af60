import pytest

from tests.review.honest import Author


@pytest.fixture
def author(market):
    market.commit("Start")
    return Author(market)
