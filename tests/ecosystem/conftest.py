import os
import subprocess

import pytest

from tests.ecosystem.project import Project
from tests.support.programs import require
from tests.support.wsgi import Listener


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
