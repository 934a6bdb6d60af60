"""What the command line imports, and how it tells which distribution is installed."""

import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from skillramp.cli.main import COMMANDS
from skillramp.core import distribution

ROOT = Path(__file__).parents[2]
FULL = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_help_lists_every_command_and_imports_none():
    printed = python(
        "import sys; from skillramp.cli.main import main\n"
        "main(['--help'], standalone_mode=False)\n"
        "print(*sorted(name for name in sys.modules if name.startswith(('skillramp', 'msgspec'))))"
    )
    assert printed.splitlines()[-1] == "skillramp skillramp.cli skillramp.cli.main"
    for section in COMMANDS.values():
        assert all(f"\n  {name} " in printed for name in section)


def test_the_version_is_printed(market):
    assert market.cli("--version").stdout == f"skillramp, version {FULL['version']}\n"


def test_no_module_assumes_the_name_of_the_full_distribution():
    lookup = re.compile(r'(version|distribution)\("skillramp"\)')
    assert [file for file in ROOT.glob("src/**/*.py") if lookup.search(file.read_text())] == []


def test_a_command_that_the_slim_client_lacks_says_what_to_install(market, tmp_path, monkeypatch):
    about = tmp_path / "skillramp_client-0.1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: skillramp-client\nVersion: 0.1.0\n")
    record = '{"url": "https://git.invalid/a.git", "vcs_info": {"commit_id": "abc"}}'
    (about / "direct_url.json").write_text(record)
    monkeypatch.setattr(distribution, "installed", lambda: metadata.Distribution.at(about))
    monkeypatch.delitem(sys.modules, "skillramp.cli.backup", raising=False)
    monkeypatch.setitem(sys.modules, "skillramp.catalog.store.backup", None)
    told = market.cli("backup", "file", exit_code=2).stderr
    assert 'pip install "git+https://git.invalid/a.git@abc"' in told
