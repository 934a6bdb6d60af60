"""A skill must meet the checklist of the tier that it claims.

L2 needs 2 to 8 keywords and 3 examples. L3 adds `not_for`, 10 examples, 3 counter-examples,
`returns`, a stated `timeout_ms` and `idempotent: true`; instructions and prompts need none of the
last three. An L1 skill is told what it lacks for L2. The rest of each checklist is reported under
`ownership`, `changelog`, `tests` and `test-coverage`.

Every team that may see a skill must also see its steps and prerequisites. Nor may a skill name an
L2 fallback or replacement to other teams, since they can read its files. Both are checked when
either of the two skills changes. A promotion from L2 to L3 warns that other teams get the skill
only once the L3 version is stable.
"""

from collections.abc import Iterator

from skillramp.core.skill import tiers
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.review.change import Change, references
from skillramp.review.finding import Fault


def check(change: Change) -> Iterator[Fault]:
    for skill in change.skills:
        for item in tiers.missing(skill.package, "tier"):
            yield skill.fault(item.key, message=f"{item.tier} needs {item.text}", help=item.help)
        if skill.before and (skill.before.manifest.tier, skill.manifest.tier) == ("L2", "L3"):
            message = (
                "at L3 the skill is public, but its L2 versions stay with their teams, so other"
                " teams' agents get it only once this version is stable"
            )
            help = "if it holds anything private, take that out before you merge"
            yield skill.fault("tier", message=message, help=help, warning=True)
    reviewed = {key(skill.name) for skill in change.skills}
    for name, package in change.head.packages.items():
        user = package.manifest
        for reference in references(user):
            part = change.head.packages.get(key(reference.name))
            if not (part and reviewed & {name, key(reference.name)}):
                continue
            is_called = reference.is_needed and user.status != "disabled"
            if not is_called and part.manifest.tier != "L2":
                continue
            if left_out := _left_out(user, part.manifest):
                message = (
                    f"{left_out} may see {user.name}, but not its {reference.role} {reference.name}"
                )
                help = f"widen the `tier` or `teams` of {reference.name}, or narrow {user.name}"
                problem = package.problem(*reference.place, message=message, help=help)
                yield Fault(problem, user.name, user.tier)


def _left_out(whole: Manifest, part: Manifest) -> str:
    if part.tier == "L3" or whole.tier == "L1":
        return ""
    if whole.tier == "L3":
        return "every team"
    allowed = {part.owner, *part.teams} if part.tier == "L2" else set()
    return ", ".join(team for team in (whole.owner, *whole.teams) if team and team not in allowed)
