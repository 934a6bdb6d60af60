import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.market import Market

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
