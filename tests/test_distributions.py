"""The full distribution and the slim client each declare the libraries that they import."""

import ast
import asyncio
import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata

import mcp
import pytest

from skillramp.cli.main import COMMANDS
from tests.support.engineer import write_instructions
from tests.support.project import REPOSITORY

FULL, SLIM = (
    tomllib.loads((REPOSITORY / folder / "pyproject.toml").read_text())["project"]
    for folder in (".", "client")
)
EXTRAS = FULL["optional-dependencies"]
FOR_USERS = [
    *FULL["dependencies"],
    *(each for extra in EXTRAS.keys() - {"test", "dev", "bench"} for each in EXTRAS[extra]),
]
SOURCE = REPOSITORY / "src/skillramp"
AGENT = """
import skillramp
with skillramp.Client() as client:
    session = client.session("a")
    for request in ("count the words", "greet the user"):
        print(session.call(session.route(request)[0].name, {"text": "a b"}).data)
"""


def names(requirements):
    return {re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in requirements}


def imported_modules(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module
    yield from re.findall(r'import_module\(f?"(\w+)', file.read_text("utf-8"))


def imported_libraries(files):
    """A library that is not installed is taken to have its module's name."""
    modules = {name.partition(".")[0] for file in files for name in imported_modules(file)}
    owners = metadata.packages_distributions()
    # OpenTelemetry is the host's own, and is imported only after the host has imported it.
    outside = modules - sys.stdlib_module_names - {"skillramp", "opentelemetry"}
    return names(owners.get(module, [module])[0] for module in outside)


def run(python, *arguments, **options):
    done = subprocess.run([python, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_full_distribution_declares_exactly_what_the_source_imports():
    assert names(FOR_USERS) == imported_libraries(SOURCE.rglob("*.py"))


def test_every_library_has_a_lowest_version_that_ci_can_install():
    assert [each for each in FOR_USERS if not re.fullmatch(r"\S+>=[\d.]+", each)] == []


def test_the_slim_client_asks_for_the_same_versions():
    for key in ("version", "requires-python", "scripts"):
        assert SLIM[key] == FULL[key]
    assert set(SLIM["dependencies"]) <= set(FOR_USERS)
    offered = ("embeddings", "pydantic-ai", "openai-agents", "langchain")
    assert SLIM["optional-dependencies"] == {name: EXTRAS[name] for name in offered}


def test_the_slim_client_declares_exactly_what_the_agents_side_imports():
    files = [SOURCE / "cli/main.py", *SOURCE.glob("agent/**/*.py"), *SOURCE.glob("core/**/*.py")]
    # A worker needs pytest and coverage only in review, and the client can download uv.
    optional = {"coverage", "pytest", "uv", *names(EXTRAS["embeddings"])}
    assert names(SLIM["dependencies"]) == imported_libraries(files) - optional


def test_the_slim_clients_commands_import_none_of_the_libraries_that_it_lacks():
    lacking = names(FULL["dependencies"]) - names(SLIM["dependencies"])
    owners = metadata.packages_distributions()
    blocked = [module for module in owners if names(owners[module]) & lacking]
    assert {"flask", "git", "pytest", "sqlalchemy"} <= set(blocked)
    modules = [f"cli.{command}" for command in COMMANDS["Use skills"]]
    modules += ["agent.client.client", "agent.mcp", "agent.coding_agents.hook"]
    imports = "".join(f"import skillramp.{module}\n" for module in modules)
    run(sys.executable, "-c", f"import sys; sys.modules |= dict.fromkeys({blocked})\n{imports}")


@pytest.mark.lowest_versions
def test_an_agents_machine_routes_calls_installs_and_serves_mcp(catalog, market, project):
    """CI names an environment that has nothing but the slim client."""
    python = os.environ.get("SLIM_CLIENT_PYTHON", sys.executable)
    text = {"text": {"type": "string", "required": True}}
    market.skill("count_words", code="def run(p): return len(p['text'].split())", parameters=text)
    folder = market.skill("greet_user", code=None, type="prompt", parameters=text)
    market.write(f"{folder}/prompt.md", "Say {{ text }}.")
    write_instructions(market)
    catalog.publish()
    place = {"env": os.environ | project.env, "cwd": project.root}

    assert run(python, "-c", AGENT, **place).splitlines() == ["2", "{'prompt': 'Say a b.'}"]
    run(python, "-m", "skillramp", "install", "write-notes@^1", **place)
    assert project.version("write-notes") == "1.0.0"

    async def call_through_mcp():
        server = mcp.StdioServerParameters(command=python, args=["-m", "skillramp", "mcp"], **place)
        async with mcp.Client(mcp.stdio_client(server)) as host:
            arguments = {"name": "count_words", "params": {"text": "a b c"}}
            return (await host.call_tool("call_skill", arguments)).structured_content

    assert asyncio.run(call_through_mcp())["data"] == 3
