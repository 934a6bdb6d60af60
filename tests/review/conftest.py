import shutil

import pytest

from skillramp.agent.runtime.sandbox.isolation import Host, bubblewrap
from tests.review.honest import Author
from tests.support.programs import unavailable


@pytest.fixture
def author(market):
    market.commit("Start")
    return Author(market)


@pytest.fixture(params=["in the sandbox", "without bubblewrap"])
def anywhere(request, monkeypatch):
    if request.param == "without bubblewrap":
        which = shutil.which
        monkeypatch.setattr(shutil, "which", lambda name: None if name == "bwrap" else which(name))
    elif not bubblewrap(Host()):
        unavailable("bubblewrap does not work here")
