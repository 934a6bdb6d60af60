"""Prints docs/reference.md, from the commands, routes, schemas and classes themselves."""

import ast
import dataclasses
import inspect
import re

import click

import skillramp
from skillramp.catalog import api
from skillramp.catalog.api.routes import ROUTES
from skillramp.cli.main import main
from skillramp.core import limits
from skillramp.core.formats import validation

OPENING = """\
# Reference

<!-- Generated: python docs/reference.py > docs/reference.md -->

[Commands](#commands) · [Variables](#variables) · [Python](#python) ·
[HTTP](#http) · [Files](#files) · [Limits](#limits)
"""

VARIABLES = {
    "URL": "The server for commands and for `Client`. It overrides `skillramp login`.",
    "TOKEN": "The token for that server. It overrides `skillramp login`.",
    "DB": "`sqlite:///FILE` or `postgresql://USER@HOST/NAME`, in place of `.skillramp/`.",
    "CACHE": "The client's folder for snapshots, archives, environments and waiting events.",
    "SANDBOX": "`off` lets a catalog's skills run where no sandbox holds. `on` requires one for "
    "`run`, review and evals too.",
    "CACHE_MB": "The size above which old, unneeded files leave that folder. "
    f"The default is {limits.DEFAULT_CACHE_MB}.",
    "REPORTING": "`off` keeps the hooks of coding agents from reporting use or installed skills.",
    "JUDGING": "skillramp sets it for a judge's run, in which its hooks do nothing.",
    "WEBHOOK_URL": "Where the server posts each change of a rollout's state.",
    "WEBHOOK_FORMAT": "`discord`, `teams`, `feishu`, `dingtalk` or `wecom`, in place of Slack's.",
    "WEBHOOK_SECRET": "Signs those posts.",
    "OIDC_SECRET": "The client secret for the identity provider in `sign_in`.",
    "PUSH_SECRET": "The secret of GitHub's or GitLab's push webhook.",
}


AREA = re.compile(r"^# --- (.+) ---$", re.MULTILINE)
UNITS = {
    "BYTES": {"GiB": 1 << 30, "MiB": 1 << 20, "KiB": 1 << 10, "bytes": 1},
    "S": {"days": 86400, "h": 3600, "min": 60, "s": 1},
}
SCHEMA_LIMITS = {"maxLength": "characters", "maxItems": "items", "maxProperties": "keys"}


def table(headers, rows):
    lines = (headers, ["---"] * len(headers), *rows)
    cells = ((" ".join(cell.split()).replace("|", r"\|") for cell in line) for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def commands(group, parent):
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        context = click.Context(command, parent, name, **command.context_settings)
        if isinstance(command, click.Group):
            yield from commands(command, context)
            continue
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)[1:]])
        yield f"### {usage}\n\n{inspect.cleandoc(command.help)}\n"
        options = (each for each in command.params if isinstance(each, click.Option))
        if records := list(filter(None, (each.get_help_record(context) for each in options))):
            yield table(("Option", ""), ((f"`{flags}`", text) for flags, text in records))


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return found.replace(parameters=bare, return_annotation=found.empty)


def public_names():
    for name in skillramp.__all__:
        thing = getattr(skillramp, name)
        if dataclasses.is_dataclass(thing):
            yield f"`{name}`: " + ", ".join(f"`{f.name}`" for f in dataclasses.fields(thing)), thing
        else:
            made_by_users = name not in ("Session", "SkillrampError")
            yield f"`{name}{signature(thing) if made_by_users else ''}`", thing
        for member in vars(thing) if name in ("Client", "Session") else ():
            if not member.startswith("_"):
                value = getattr(thing, member)
                yield f"`{name}.{member}{signature(value) if callable(value) else ''}`", value


def first_paragraph(thing):
    return (inspect.getdoc(thing) or "").partition("\n\n")[0]


def files():
    for name in schema_names():
        schema = validation.schema(name)
        link = f"[Schema](../src/skillramp/core/formats/schemas/{name}.json)"
        yield f"### `{schema['title']}`\n\n{escaped(schema['description'])} {link}\n"
        keys = schema.get("items", schema)["properties"].items()
        yield table(("Key", ""), ((f"`{k}`", escaped(v.get("description", ""))) for k, v in keys))


def limit_rows():
    _, *parts = AREA.split(inspect.getsource(limits))
    for area, source in zip(parts[::2], parts[1::2], strict=True):
        group = []
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Assign):
                group.append(statement.targets[0].id)
                continue
            row = statement.value.value
            if row.count("{}") != len(group):
                raise ValueError(f"{row!r} needs one {{}} for each of {group}.")
            row = re.sub(r"\{(\w+)\}", lambda named: shown(named[1]), row)
            what, limit, beyond = row.format(*map(shown, group)).split("|")
            yield area, what, limit, beyond
            group = []
        if group:
            raise ValueError(f"{group} need a row below them.")


def shown(name):
    value, suffix = getattr(limits, name), name.rpartition("_")[2]
    for unit, size in UNITS.get(suffix, {}).items():
        if value % size == 0 and (unit, value) != ("days", size):
            return f"{value // size:,} {unit}"
    number = f"{value:g}" if isinstance(value, float) else f"{value:,}"
    return f"{number} s" if suffix == "S" else number


def file_limit_rows():
    for name in schema_names():
        schema = validation.schema(name)
        if found := "; ".join(schema_limits(schema, "")):
            yield "Files", f"`{schema['title']}`", found, "It is refused."


def schema_limits(schema, path):
    if not isinstance(schema, dict):
        return
    for keyword, unit in SCHEMA_LIMITS.items():
        if keyword in schema:
            yield f"`{path}` " * bool(path) + f"{schema[keyword]:,} {unit}"
    if "maximum" in schema:
        yield f"`{path}` {schema['maximum']:,}"
    for name, part in schema.get("properties", {}).items():
        yield from schema_limits(part, f"{path}.{name}".lstrip("."))
    yield from schema_limits(schema.get("items"), f"{path}[]")
    yield from schema_limits(schema.get("additionalProperties"), f"{path}.*")


def schema_names():
    return sorted(file.name.removesuffix(".json") for file in validation.SCHEMAS.iterdir())


def escaped(text):
    return re.sub(r"<(?=\w)", "&lt;", text)


def reference():
    api.blueprint()
    routes = sorted(ROUTES, key=lambda route: route.path)
    exit_codes = main.help.strip().splitlines()[-1].strip()
    parts = (
        OPENING,
        f"## Commands\n\n`skillramp [-C DIR] COMMAND`. {exit_codes}\n",
        *commands(main, click.Context(main, info_name="skillramp")),
        "## Variables\n",
        table(
            ("Variable", ""), ((f"`SKILLRAMP_{name}`", text) for name, text in VARIABLES.items())
        ),
        "## Python\n\nThese names of `skillramp` are public, and every other module is private.\n",
        table(("Name", ""), ((name, first_paragraph(thing)) for name, thing in public_names())),
        "## HTTP\n\nSend `Authorization: Bearer TOKEN`. Readers are all tokens and, unless "
        "the catalog is closed to them, visitors. "
        "`/api/v1/openapi.json` has each body and answer.\n",
        table(
            ("Route", "For", ""),
            ((f"`{r.method} {r.path}`", r.audience, first_paragraph(r.function)) for r in routes),
        ),
        "## Files\n",
        *files(),
        "## Limits\n",
        table(("Area", "What", "Limit", "Beyond it"), [*limit_rows(), *file_limit_rows()]),
    )
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
