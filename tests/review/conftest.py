import pytest

from tests.review.honest import Author
from tests.support.sandbox import SANDBOXES, use_sandbox


@pytest.fixture
def author(market):
    market.commit("Start")
    return Author(market)


@pytest.fixture(params=[*SANDBOXES[:2], "none"])
def anywhere(request, monkeypatch):
    use_sandbox(monkeypatch, request.param)
