"""Writes the commands and the Python code that a skill's page offers to copy."""

import math
import shlex
from collections.abc import Callable, Mapping
from pprint import pformat
from typing import Any, NamedTuple

from skillramp.catalog.site.markup import as_json
from skillramp.core.errors import InvalidFile
from skillramp.core.formats.coerce import types_of
from skillramp.core.skill.cases import Case
from skillramp.core.skill.layout import parents
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.result import texts
from skillramp.core.skill.schema_parts import forms
from skillramp.repository.forges import FORGES

# Returns the release that agents get of a skill, or None if the reader may not see that skill.
Lookup = Callable[[str], Package | None]

INSTALL_SKILLRAMP = f"""\
python3 -m venv ~/.venvs/skillramp && . ~/.venvs/skillramp/bin/activate
engine=$(git grep -h '^  ENGINE:' -- {" ".join(forge.workflow_file for forge in FORGES.values())})
engine=$(echo "$engine" | head -n 1 | cut -d '"' -f 2)
case "$engine" in
  *github.workspace*) pip install . ;;
  git+*) pip install "$engine" ;;
  *) echo "ENGINE is not set in the CI file. Ask an operator where to get skillramp." ;;
esac"""

_MAX_DEPTH = 6
_MAX_ITEMS = 3
_MAX_FILE_CHARS = 4000
_FORMATS = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T09:00:00Z",
    "time": "09:00:00Z",
    "email": "user@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "ipv4": "192.0.2.1",
}
_PYTHON = """\
{imports}from uuid import uuid4

from skillramp import Client

{files}# The token is read from SKILLRAMP_TOKEN. Use one session per conversation.
with Client({client}) as client:
    session = client.session({session})
{calls}
    print(result)"""
_PYTHON_IMPORTS = "from pathlib import Path\nfrom tempfile import mkdtemp\n"
_PYTHON_FILES = """\
folder = Path(mkdtemp())
files = {files}
for name, text in files.items():
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode())

"""


class Sample(NamedTuple):
    params: dict[str, Any]
    case: Case | None  # a normal test case
    is_made_up: bool  # the skill has no sample call, so the values only have the right types
    files: Mapping[str, str] = {}  # the call needs these in its folder
    needs_own_files: bool = False  # it names files that are too large to show, or not published


def sample(package: Package) -> Sample:
    manifest = package.manifest
    try:
        cases = [case for case in package.cases() if case.kind == "normal"]
    except InvalidFile:  # sync publishes a skill even if its test cases do not load
        cases = []
    if case := min(cases, key=lambda each: _needs_own_files(each.params, each), default=None):
        params = dict(case.params if manifest.sample_call is None else manifest.sample_call)
        case = next((each for each in cases if each.files and each.params == params), case)
        needs_own = _needs_own_files(params, case)
        return Sample(params, case, False, {} if needs_own else case.files, needs_own)
    if manifest.sample_call is not None:
        return Sample(dict(manifest.sample_call), None, False)
    schema = manifest.parameters
    params, fields = _value(schema, schema, _MAX_DEPTH), manifest.parameter_fields
    params = params if isinstance(params, dict) else {}
    return Sample(params, None, any("example" not in str(fields.get(name)) for name in params))


def _needs_own_files(params: Mapping[str, Any], case: Case) -> bool:
    named = (text.removeprefix("./") for text in texts(dict(params)))
    names_fixture = any(path.startswith("tests/") and path not in case.files for path in named)
    return names_fixture or sum(map(len, case.files.values())) > _MAX_FILE_CHARS


def run_command(package: Package) -> str:
    found = sample(package)
    given = ("--params", as_json(found.params)) if found.params else ()
    words = shlex.join(["run", package.manifest.name, *given])
    if not found.files:
        return f"skillramp {words}"
    lines = ['checkout=$PWD && cd "$(mktemp -d)" || exit']
    for path, text in found.files.items():
        lines += [shlex.join(["mkdir", "-p", f"./{folder}"]) for folder in parents(path)[-1:]]
        lines.append(f"printf %s {shlex.quote(text)} > {shlex.quote(f'./{path}')}")
    lines.append(f'skillramp -C "$checkout" {words}')
    return "(\n" + "".join(f"  {line}\n" for line in lines) + ")"


def install_command(url: str, name: str) -> str:
    return f"SKILLRAMP_URL={shlex.quote(url)} {shlex.join(['skillramp', 'install', name])}"


def python_call(url: str, package: Package, lookup: Lookup) -> str:
    """Returns a program that calls the skill, after its prerequisites and with their grants."""
    called = _with_needs(package, lookup, lambda manifest: manifest.requires)
    used = [each.manifest for each in _with_needs(package, lookup, _prerequisites_and_steps)]
    grants = sorted({manifest.permission for manifest in used if manifest.permission})
    calls, files = [], dict[str, str]()
    for each in called:
        found = sample(each)
        files |= found.files
        calls.append(f"    params = {_literal(found.params, 13)}")
        calls.append(f"    result = session.call({each.manifest.name!r}, params)")
    folders = ", folders=[folder]" if files else ", folders=['.']"
    return _PYTHON.format(
        imports=_PYTHON_IMPORTS if files else "",
        files=_PYTHON_FILES.format(files=_literal(files, 8)) if files else "",
        client=repr(url) + folders * any(manifest.access.files for manifest in used),
        session="str(uuid4())" + f", grants={grants!r}" * bool(grants),
        calls="\n".join(calls),
    )


def _literal(value: object, indent: int) -> str:
    return pformat(value, width=70, sort_dicts=False).replace("\n", "\n" + " " * indent)


def _prerequisites_and_steps(manifest: Manifest) -> tuple[str, ...]:
    return (*manifest.requires, *(step["skill"] for step in manifest.steps))


def _with_needs(
    package: Package, lookup: Lookup, needs: Callable[[Manifest], tuple[str, ...]]
) -> list[Package]:
    """Returns the package and all that it needs, each after its own needs."""
    seen, ordered = {key(package.manifest.name)}, []

    def add(each: Package) -> None:
        for name in map(key, needs(each.manifest)):
            if name not in seen and len(seen) < 20 and (other := lookup(name)):
                seen.add(name)
                add(other)
        ordered.append(each)

    add(package)
    return ordered


def _value(schema: Any, root: Mapping[str, Any], depth: int) -> Any:
    """Returns the schema's own example, or else a value of its type."""
    if not depth or not isinstance(schema, Mapping):
        return "text"
    schema = next(iter(forms(schema, root)), {})
    given = [schema[name] for name in ("example", "const", "default") if name in schema]
    if given := [*given, *schema.get("examples", ()), *schema.get("enum", ())]:
        return given[0]
    kind = next(iter(types_of(schema)), "object" if "properties" in schema else None)
    match kind:
        case "object":
            fields, required = schema.get("properties", {}), schema.get("required", ())
            return {name: _value(fields.get(name), root, depth - 1) for name in required}
        case "array":
            count = min(int(schema.get("minItems", 1)), _MAX_ITEMS)
            return [_value(schema.get("items"), root, depth - 1)] * count
        case "integer" | "number":
            lowest = max(1, schema.get("minimum", 1), schema.get("exclusiveMinimum", 0) + 1)
            below = schema.get("exclusiveMaximum", math.inf) - (1 if kind == "integer" else 0.5)
            return min(lowest, schema.get("maximum", math.inf), below)
        case "boolean":
            return True
    text = "text".ljust(min(int(schema.get("minLength", 0)), 200), "x")
    return _FORMATS.get(schema.get("format", ""), text[: int(schema.get("maxLength", 200))])
