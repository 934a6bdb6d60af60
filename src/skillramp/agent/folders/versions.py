"""Resolves a version range to a release, and warns about releases that should not be used."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import semantic_version
from semver import Version

from skillramp.agent.folders import LOCK_FILE
from skillramp.core.errors import Refused, SkillrampError
from skillramp.core.skill.names import key
from skillramp.core.snapshot import is_offered

ANY = "*"


def split_requests(requests: Iterable[str]) -> dict[str, str | None]:
    """Parses each `name` or `name@range`, and returns the ranges by name."""
    asked: dict[str, tuple[str, str | None]] = {}
    for name, wanted in map(_split, requests):
        if asked.setdefault(key(name), (name, wanted))[1] != wanted:
            raise SkillrampError(f"{name} is named twice, with different ranges")
    return dict(asked.values())


def _split(text: str) -> tuple[str, str | None]:
    name, at, written = (part.strip() for part in text.partition("@"))
    if not name.strip(".") or "/" in name or (at and not written):
        raise SkillrampError(f"{text!r:.100} is not NAME or NAME@RANGE")
    if not at:
        return name, None
    wanted = ANY if written.lower() in ("latest", "stable") else written
    _spec(wanted)
    return name, wanted


def choose(card: Mapping[str, Any], wanted: str) -> str:
    """Returns the exact version asked for, or else the newest usable match up to stable."""
    name, stable = card["name"], card["active_version"]
    if card["status"] == "disabled":
        raise Refused(f"{name} is disabled{_replacement_hint(card)}")
    if (exact := wanted.lstrip("=v ")) in (each["version"] for each in card["versions"]):
        return exact
    if not is_offered(card["tier"]):
        newest = f"{name}@{card['versions'][0]['version']}"
        raise Refused(f"{name} is L1 (experimental). To try it, name a version, such as {newest}")
    releases = {each["version"]: each for each in card["versions"] if is_offered(each["tier"])}
    if stable is None:
        raise Refused(f"{name} has no stable version: each has been yanked or rolled back")
    spec = _spec(wanted)
    usable = (v for v, each in releases.items() if not is_withdrawn(each))
    for version in (stable, *(each for each in usable if Version.parse(each) < stable)):
        if wanted == ANY or semantic_version.Version(version) in spec:
            return str(version)
    raise Refused(f"{name} has no stable version that matches {wanted}: stable is {stable}")


def is_withdrawn(release: Mapping[str, Any]) -> bool:
    return bool(release["yanked"] or release["rolled_back"])


def warnings_about(release: Mapping[str, Any], card: Mapping[str, Any] | None) -> Iterator[str]:
    name, version, manifest = release["name"], release["version"], release["manifest"]
    stable = card and card["active_version"]
    now = f" Stable is {stable}." if stable else ""
    if release["yanked"]:
        yield f"{name} {version} is yanked: {release['yanked'].rstrip('.')}.{now}"
    elif release["rolled_back"]:
        yield f"{name} {version} was rolled back.{now}"
    elif stable and Version.parse(version) > stable:
        yield f"{name} {version} is ahead of stable, which is {stable}."
    if not (is_offered(release["tier"]) and is_offered(manifest["tier"])):
        yield f"{name} {version} is L1 (experimental): it has not passed a full review."
    if card is None:
        yield f"{name} has been deleted from the catalog."
    elif manifest["status"] != "active":
        yield f"{name} is {manifest['status']}{_replacement_hint(manifest)}."


def replacement_advice(command: str, name: str, wanted: str, card: Mapping[str, Any] | None) -> str:
    """Returns a sentence on how to replace a withdrawn version that was locked with this range."""
    for allowed, arguments in ((wanted, "--update"), (ANY, f"{name}@latest")):
        with suppress(Refused):
            if card and _is_usable(card, choose(card, allowed)):
                return f"Run `{command} {arguments}`."
    return (
        f"No usable version matches {wanted}. Run `{command} {name}@latest` once there is one, or "
        f"`{command} --remove {name}` to drop it from {LOCK_FILE}."
    )


def _is_usable(card: Mapping[str, Any], version: str) -> bool:
    return any(each["version"] == version and not is_withdrawn(each) for each in card["versions"])


def waiting_canary(
    command: str, release: Mapping[str, Any], card: Mapping[str, Any] | None
) -> Iterator[str]:
    """Yields a warning if a newer version cannot become stable without sessions that report."""
    if card and (canary := card["canary"]) and canary != release["version"]:
        name = card["name"]
        yield (
            f"{name} {canary} is waiting as a canary, and locked skills give it no sessions. "
            f"To take it now, run `{command} {name}@{canary}`. To help it become stable, "
            f"follow it with `skillramp connect`. An operator can run `skillramp rollout promote "
            f"{name}`, or set `steps: []` in its plan to release without a canary."
        )


def _replacement_hint(skill: Mapping[str, Any]) -> str:
    return f": use {skill['replaced_by']}" if skill["replaced_by"] else ""


def _spec(wanted: str) -> Any:
    """Parses a range in npm's syntax, and also accepts pip's commas and `==`."""
    tidy = " ".join(wanted[:201].replace(",", " ").replace("==", "=").split())
    try:
        if len(wanted) <= 200:
            return semantic_version.NpmSpec(re.sub(r"(?<=[<>=^~]) ", "", tidy))
    except (ValueError, AttributeError):
        pass
    raise SkillrampError(f"{wanted!r:.100} is not a range: try 1.2.0, ^1.2, ~1.2.0 or '>=1.2 <3'")
