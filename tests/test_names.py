"""A name means one thing, so that a reader can search for it."""

import ast
import re
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src/skillramp"


def public_types(file):
    """Yields the classes and type aliases of a module. Only those are written in CamelCase."""
    for node in ast.parse(file.read_bytes()).body:
        match node:
            case (
                ast.ClassDef(name=name)
                | ast.Assign(targets=[ast.Name(id=name)])
                | ast.AnnAssign(target=ast.Name(id=name))
            ) if re.match(r"[A-Z]+[a-z]", name):
                yield name


def test_no_two_public_types_share_a_name():
    files = defaultdict(list)
    for file in PACKAGE.rglob("*.py"):
        for name in public_types(file):
            files[name].append(str(file.relative_to(PACKAGE)))
    assert files["Event"] == ["core/protocol/events.py"]
    assert {name: found for name, found in files.items() if len(found) > 1} == {}
