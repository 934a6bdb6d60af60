"""A change that breaks callers needs a new major version at L2, and is refused at L3.

A parameter breaks callers when it is removed, newly required, retyped or narrowed. To rename one,
keep the old name in `aliases`. A result breaks them when a field is removed, retyped or no longer
required. The stricter of the old and the new tier applies. If either is L1, no agent is affected,
and the rule only warns. Restoring an earlier release is exempt.

Deleting or disabling a skill fails while another names it as a step, prerequisite, fallback or
replacement.
"""

from collections.abc import Iterator

from semver import Version

from skillramp.package.compatibility import differences
from skillramp.package.manifest import Manifest
from skillramp.package.names import key
from skillramp.package.package import Package
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault, Section
from skillramp.review.skill_references import references

_TITLE, _HEADERS = "Contract", ("Skill", "Difference", "Breaks callers")


def check(change: Change) -> Iterator[Fault | Section]:
    withdrawn = {key(package.manifest.name): (package, "deleted") for package in change.removed}
    for skill in change.skills:
        if skill.before is None:
            fields = ", ".join(skill.manifest.parameters["properties"]) or "no parameters"
            yield _rows([(skill.name, f"a new {skill.manifest.tier} skill, with {fields}", "no")])
        elif skill.is_new_release:
            yield from _compare(skill, skill.before.manifest)
            if skill.manifest.status == "disabled" != skill.before.manifest.status:
                withdrawn[key(skill.name)] = (skill.before, "disabled")
    yield _rows([(package.manifest.name, how, "yes") for package, how in withdrawn.values()])
    for package in change.head.packages.values() if withdrawn else ():
        yield from _broken_references(package, withdrawn)


def _compare(skill: Skill, old: Manifest) -> Iterator[Fault | Section]:
    new = skill.manifest
    found = differences(old, new)
    label = f"{skill.name} {old.version} → {new.version}"
    rows = [(label, str(each), "yes" if each.breaking else "no") for each in found]
    yield _rows(rows or [(label, "none", "no")])
    tier = "L1" if "L1" in (old.tier, new.tier) else max(old.tier, new.tier)
    major = Version.parse(old.version).bump_major()
    if skill.restores or (tier != "L3" and Version.parse(new.version).major >= major.major):
        return
    otherwise = "publish a new skill" if tier == "L3" else f"release it as {major}"
    for each in (each for each in found if each.breaking):
        renamed = each.place[0] == "parameters" and each.what == "is removed"
        fix = "list the old name in its successor's `aliases`" if renamed else "keep the contract"
        message = f"{each}, which breaks callers of {old.version}"
        problem = skill.package.problem(*each.place, message=message, help=f"{fix}, or {otherwise}")
        yield Fault(problem, skill.name, tier)


def _broken_references(
    package: Package, withdrawn: dict[str, tuple[Package, str]]
) -> Iterator[Fault]:
    user = package.manifest
    for role, place, name in references(user) if user.status != "disabled" else ():
        if key(name) in withdrawn:
            gone, how = withdrawn[key(name)]
            message = f"{name} is {how}, but it is a {role} of {user.name}"
            help = f"change {user.name} first, or mark {name} as deprecated instead"
            problem = package.problem(*place, message=message, help=help)
            yield Fault(problem, gone.manifest.name, max(user.tier, gone.manifest.tier))


def _rows(rows: list[tuple[str, str, str]]) -> Section:
    return Section(_TITLE, _HEADERS, tuple(rows))
