"""What the entries of a set in catalog.yaml mean."""

from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import key


def named_skill(entry: str) -> str | None:
    """Returns the key of the skill that an entry names, or None for `domain:` and `tag:`."""
    return None if ":" in entry else key(entry)


def selects(entry: str, skill: Listing) -> bool:
    """Returns whether an entry takes in a skill."""
    kind, _, word = (key(part.strip()) for part in entry.partition(":"))
    if not word:
        return kind == key(skill.name)
    if kind == "tag":
        return word in map(key, skill.tags)
    return word == key(skill.domain)
