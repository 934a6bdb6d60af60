import itertools

import pytest

from tests.support.catalog import QUICK_PLAN
from tests.support.engineer import Engineer, write_instructions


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
