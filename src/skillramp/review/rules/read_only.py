"""A skill with `read_only: true` declares nothing that writes.

Shadow runs call such a skill without any user asking for it. So it may not have `files: write`, a
service request other than GET, or a step that is not read-only itself. Steps are checked when the
workflow or the step changes. Review cannot see what a script sends over the network, so the
skill's owner must check that.
"""

from collections.abc import Iterator

from skillramp.core.skill.names import key
from skillramp.review.change import Change
from skillramp.review.finding import Fault


def check(change: Change) -> Iterator[Fault]:
    for skill in change.skills:
        if skill.manifest.read_only and (place := skill.manifest.writes):
            what = (
                "has `files: write`" if place[0] == "access" else "sends a request other than GET"
            )
            help = "remove `read_only`; if a repeated call is harmless, set `idempotent: true`"
            yield skill.fault(*place, message=f"it is `read_only`, but {what}", help=help)
    changed = {key(skill.name) for skill in change.skills}
    for name, package in change.head.packages.items():
        workflow = package.manifest
        for index, step in enumerate(workflow.steps if workflow.read_only else ()):
            part = change.head.packages.get(key(step["skill"]))
            if part and not part.manifest.only_reads and changed & {name, key(step["skill"])}:
                message = f"{workflow.name} is `read_only`, but its step {step['skill']} is not"
                help = f"make {step['skill']} `read_only`, or remove the key from {workflow.name}"
                problem = package.problem("steps", index, "skill", message=message, help=help)
                yield Fault(problem, workflow.name, workflow.tier)
