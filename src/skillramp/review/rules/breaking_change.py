"""A change that breaks callers needs a new major version at L2, and is refused at L3.

A parameter breaks callers when it is removed, newly required, retyped or narrowed. To rename one,
keep the old name in `aliases`. A result breaks them when a field is removed, retyped, widened or no
longer required. So does whatever can fail a call that used to succeed, such as a new `permission`,
a stricter assertion or a lower `timeout_ms`: the [reference](reference/skill-files.md#upgrades)
lists every key. The stricter of the old and the new tier applies. If either is L1, the rule only
warns. Restoring an earlier release is exempt. A change that only may break callers passes, and its
report says that the upgrade is not safe.

An L3 skill must be deprecated, in an earlier pull request, before it is deleted, renamed or moved
to a lower tier. Renaming an L2 skill warns: to the catalog it is a new skill, which has no canary.
Deleting or disabling a skill fails while another names it as a step, prerequisite, fallback or
replacement.
"""

from collections.abc import Iterator

from semver import Version

from skillramp.core.skill.compatibility import contract_differences, upgrade_verdict
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.core.skill.tiers import BUMP
from skillramp.review.change import Change, Skill, references
from skillramp.review.finding import Fault, Section

_TITLE, _HEADERS = "Contract", ("Skill", "Difference", "Breaks callers")


def check(change: Change) -> Iterator[Fault | Section]:
    withdrawn = {key(package.manifest.name): (package, "deleted") for package in change.removed}
    renamed = {key(s.renamed_from.manifest.name): s for s in change.skills if s.renamed_from}
    for name, (package, _) in withdrawn.items():
        yield from _check_removal(package, renamed.get(name))
    withdrawn |= {name: (withdrawn[name][0], f"renamed to {s.name}") for name, s in renamed.items()}
    for skill in change.skills:
        if skill.before is None:
            fields = ", ".join(skill.manifest.parameter_fields) or "no parameters"
            yield _rows([(skill.name, f"a new {skill.manifest.tier} skill, with {fields}", "no")])
        elif skill.is_new_release:
            yield from _compare(change, skill, skill.before)
            if skill.manifest.status == "disabled" != skill.before.manifest.status:
                withdrawn[key(skill.name)] = (skill.before, "disabled")
    yield _rows([(package.manifest.name, how, "yes") for package, how in withdrawn.values()])
    for package in change.head.packages.values() if withdrawn else ():
        yield from _broken_references(package, withdrawn)


def _check_removal(package: Package, successor: Skill | None) -> Iterator[Fault]:
    old = package.manifest
    needs_notice = old.tier == "L3" and old.status == "active"
    if successor and old.tier != "L1":
        message = (
            f"{old.name} is renamed to {successor.name}: its callers and lock files break, and the"
            " new name is stable at once, with no canary"
        )
        help = f"keep {old.name}, with `status: deprecated` and `replaced_by: {successor.name}`"
        problem = successor.package.problem("name", message=message, help=help)
        yield Fault(problem, old.name, old.tier, warning=not needs_notice)
    elif needs_notice:
        message = f"{old.name} is deleted, but it is an L3 skill that is not deprecated"
        help = "release it with `status: deprecated` first, and delete it in a later pull request"
        yield Fault(package.problem(message=message, help=help), old.name, old.tier)


def _compare(change: Change, skill: Skill, before: Package) -> Iterator[Fault | Section]:
    old, new = before.manifest, skill.manifest
    found = contract_differences(before, skill.package, change.manifest_of)
    label = f"{skill.name} {old.version} → {new.version}"
    rows = [(label, str(each), each.risk.name.lower()) for each in found]
    yield _rows(rows or [(label, "none", "no")])
    verdict = str(upgrade_verdict(before, skill.package, change.manifest_of))
    yield Section("For its users", ("Skill", "Verdict"), ((label, verdict),))
    tier = "L1" if "L1" in (old.tier, new.tier) else max(old.tier, new.tier)
    if old.tier == "L3" != new.tier and not skill.restores:
        # Every team loses it, as if it were deleted, so the same notice is enough.
        found = [each for each in found if each.place != ("tier",)]
        if old.status == "active":
            message = f"tier changes from L3 to {new.tier}, which takes the skill from other teams"
            help = "keep the tier, or release it with `status: deprecated` first"
            yield Fault(skill.package.problem("tier", message=message, help=help), skill.name, "L3")
    major = Version.parse(old.version).bump_major()
    if skill.restores or (tier != "L3" and Version.parse(new.version).major >= major.major):
        return
    otherwise = "publish a new skill" if tier == "L3" else f"release it as {major} with {BUMP}"
    for each in (each for each in found if each.breaking):
        fix = "keep the file" if each.place == ("files",) else "keep the contract"
        if each.place[0] == "parameters" and each.what == "is removed":
            fix = "list the old name in its successor's `aliases`"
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
