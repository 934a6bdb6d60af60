"""A keyword belongs to one skill, so that a request which uses it has one place to go.

Keywords are compared without their width, letter case, punctuation and English endings:
`Tidy-Folders` is `tidy folder`, and `物流` is `物 流`. A longer phrase is another keyword. Skills
may share `tags`. A deprecated or disabled skill gives up its keywords.
"""

from collections import defaultdict
from collections.abc import Iterator

from skillramp.core.routing.text import fold
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.review.change import Change
from skillramp.review.finding import Fault

# Without these, C, C++ and C# would be one keyword.
_SIGNS = "+#＋＃"


def check(change: Change) -> Iterator[Fault]:
    holders = defaultdict(list)
    for package in change.head.packages.values():
        for keyword in _claimed(package.manifest):
            holders[_comparable(keyword)].append((package.manifest, keyword))
    for skill in change.skills:
        # An L1 skill that took the keyword later must not block the skill that had it first.
        had = skill.before and skill.before.manifest.tier != "L1" and skill.before.manifest
        kept = set(map(_comparable, _claimed(had))) if had else set()
        for place, keyword in enumerate(_claimed(skill.manifest)):
            folded = _comparable(keyword)
            rivals = [
                (other, spelled)
                for other, spelled in holders[folded]
                if key(other.name) != key(skill.name)
                and not (other.tier == "L1" and folded in kept)
            ]
            if rivals:
                other, spelled = rivals[0]
                alias = "" if spelled == keyword else f', as "{spelled}"'
                yield skill.fault(
                    "keywords",
                    place,
                    message=f'"{keyword}" already belongs to {other.name}{alias}',
                    help="choose words that only this skill answers, or move this one to `tags`",
                )


def _claimed(manifest: Manifest) -> tuple[str, ...]:
    return manifest.keywords if manifest.status == "active" else ()


def _comparable(keyword: str) -> tuple[str, int]:
    """Joins the words, so that `check-in`, `check in` and `checkin` compare equal."""
    return "".join(fold(keyword)) or keyword.strip(), sum(map(keyword.count, _SIGNS))
