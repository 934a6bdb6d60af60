"""The manifest loads, and every skill that it names exists.

An unknown key, a duplicate key or a value of the wrong kind is an error, in `skill.yaml`,
`catalog/catalog.yaml` and `review/policy.yaml` alike. So is a step, prerequisite, fallback or
replacement that is missing or disabled, a replacement at L1, which no agent is offered, a cycle of
steps or prerequisites, and a reference to the data of a step that has not run.

It warns on a parameter whose name is not snake case, and on a default or example that does not fit
its own schema, is a number with a unit in it, or is a time that is not ISO 8601.
"""

import re
from collections.abc import Iterator

from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.formats.documents import Place, nearest
from skillramp.core.patterns import TooSlow
from skillramp.core.settings import SETTINGS_FILE, read_settings
from skillramp.core.skill import templates
from skillramp.core.skill.layout import BadFiles
from skillramp.core.skill.names import key
from skillramp.core.skill.schema_parts import outline
from skillramp.core.skill.schema_validator import one_check, validator
from skillramp.review.change import Change, Skill, cycle, references
from skillramp.review.finding import Fault
from skillramp.review.policy import POLICY_FILE, read_policy
from skillramp.review.testing import expectations

_SNAKE_CASE = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_TIME_PATTERN = re.compile(r"YYYY[/.年M]|(DD|MM)[/.-](DD|MM)[/.-]YY|%[dm]/", re.IGNORECASE)


def check(change: Change) -> Iterator[Fault]:
    for folder, error in change.head.broken.items():
        if folder in change.paths and not isinstance(error, BadFiles):
            yield from (Fault(problem, folder.rpartition("/")[2]) for problem in error.problems)
    yield from _check_settings(change)
    yield from _check_replacements(change)
    for skill in change.skills:
        yield from _check_references(skill, change)
        yield from _check_steps(skill)
        yield from _check_parameters(skill)


def _check_settings(change: Change) -> Iterator[Fault]:
    for file, read in ((SETTINGS_FILE, read_settings), (POLICY_FILE, read_policy)):
        try:
            read(change.head.read(file))
        except InvalidFile as error:
            yield from (Fault(each, warning=file not in change.paths) for each in error.problems)
        for path in change.paths.intersection(change.head.paths) - {file}:
            if path.lower().replace(".yml", ".yaml") == file:
                yield Fault(Problem(path, 1, "this file is never read", f"rename it to {file}"))


def _check_replacements(change: Change) -> Iterator[Fault]:
    """Checks `replaced_by` whenever either of the two skills changes."""
    changed = {key(skill.name) for skill in change.skills}
    for name, package in change.head.packages.items():
        old = package.manifest
        new = change.head.packages.get(key(old.replaced_by or ""))
        if new is None or changed.isdisjoint((name, key(new.manifest.name))):
            continue
        if new.manifest.tier == "L1" != old.tier:
            state = "at L1, which no agent is offered"
        elif new.manifest.status == "disabled" == old.status and name in changed:
            state = "disabled"  # for a skill that is in use, `_check_references` reports this
        else:
            continue
        message = f"the replacement {old.replaced_by} is {state}"
        help = "name an L2 or L3 skill that is in use, or remove `replaced_by`"
        yield Skill(package).fault("replaced_by", message=message, help=help)


def _check_references(skill: Skill, change: Change) -> Iterator[Fault]:
    if skill.manifest.status == "disabled":
        return
    for role, place, name in references(skill.manifest):
        before, now = (side.packages.get(key(name)) for side in (change.base, change.head))
        if before and before.manifest.status != "disabled":
            continue  # if this change takes it away, breaking-change says so
        if not change.head.has(name):
            meant = nearest(name, (each.manifest.name for each in change.head.packages.values()))
            help = f"did you mean {meant}?" if meant else "add that skill, or name another"
            yield skill.fault(*place, message=f"the {role} {name} is not a skill", help=help)
        elif now and now.manifest.status == "disabled":
            help = "name a skill that is in use"
            yield skill.fault(*place, message=f"the {role} {name} is disabled", help=help)
    for field in ("steps", "requires"):
        if loop := cycle(key(skill.name), field, change.head):
            message = f"`{field}` goes round in a cycle: {' -> '.join(loop)}"
            yield skill.fault(field, message=message, help="remove one of these links")


def _check_steps(skill: Skill) -> Iterator[Fault]:
    manifest = skill.manifest
    ids = [step["id"] for step in manifest.steps]
    users: list[tuple[Place, object]] = [
        (("steps", index, "params"), step.get("params"))
        for index, step in enumerate(manifest.steps)
    ]
    for index, (place, template) in enumerate([*users, (("output",), manifest.output)]):
        for path in templates.references(template):
            source, _, rest = path.removesuffix("?").partition(".")
            if source == "steps" and rest and rest.partition(".")[0] not in ids[:index]:
                help = f"name one of: {', '.join(ids[:index])}" if index else "reorder the steps"
                yield skill.fault(*place, message=f"{path} is not from an earlier step", help=help)


def _check_parameters(skill: Skill) -> Iterator[Fault]:
    schema = skill.manifest.parameters
    contract, written = validator(schema), outline(schema, schema).get("properties", {})
    for name, field in skill.manifest.parameter_fields.items():
        values = [field.get(each) for each in ("default", "example", "examples")]
        found = [expectations.needs_parsing(values)]
        if not _SNAKE_CASE.fullmatch(name):
            found.append(("the name is not snake case", "use lower-case words joined by `_`"))
        if _TIME_PATTERN.match(field.get("format", "")):
            found.append((f"{field['format']} is not ISO 8601", "use format: date or date-time"))
        for each in (each for each in ("default", "example") if each in field):
            try:
                with one_check():
                    fits = contract.evolve(schema=written[name]).is_valid(field[each])
            except (TooSlow, OverflowError) as error:
                found.append((f"the {each} cannot be checked: {error}", "simplify its schema"))
                continue
            if not fits:
                found.append((f"the {each} does not fit its schema", "correct one or the other"))
        for what, help in filter(None, found):
            message = f"parameter {name}: {what}"
            place = ("parameters", "properties", name)
            yield skill.fault(*place, message=message, help=help, warning=True)
