import pytest

from tests.agent.client.conftest import hub  # noqa: F401
from tests.support.frameworks import HOSTS


@pytest.fixture(autouse=True)
def _no_framework_exports_a_trace(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture(params=HOSTS)
def make_host(request):
    return HOSTS[request.param]
