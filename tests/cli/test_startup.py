"""What the command line imports, and the slim client that relies on it."""

import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from skillramp.cli.main import COMMANDS
from skillramp.core import distribution

ROOT = Path(__file__).parents[2]
FULL, SLIM = (
    tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
    for folder in (".", "client")
)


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


def test_the_slim_client_asks_for_the_same_versions():
    for key in ("version", "requires-python", "scripts"):
        assert SLIM[key] == FULL[key]
    extras = FULL["optional-dependencies"]
    assert set(SLIM["dependencies"]) <= {*FULL["dependencies"], *extras["mcp"]}
    assert SLIM["optional-dependencies"] == {"embeddings": extras["embeddings"]}


def test_the_slim_clients_commands_import_none_of_the_libraries_that_it_lacks():
    def name(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    lacking = set(map(name, FULL["dependencies"])) - set(map(name, SLIM["dependencies"]))
    owners = metadata.packages_distributions()
    blocked = [module for module in owners if name(owners[module][0]) in lacking]
    assert {"flask", "git", "pytest", "sqlalchemy"} <= set(blocked)
    modules = [f"cli.{command}" for command in COMMANDS["Use skills"]]
    modules += ["agent.client.client", "agent.mcp", "agent.coding_agents.hook"]
    imports = "".join(f"import skillramp.{module}\n" for module in modules)
    python(f"import sys\nsys.modules.update(dict.fromkeys({blocked}))\n{imports}")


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
