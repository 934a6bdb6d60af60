"""Generates CODEOWNERS from the manifests, so that the two cannot drift apart."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from skillramp.core.settings import Settings
from skillramp.core.skill.layout import parents
from skillramp.repository.forges import GITHUB, Forge

_OPERATORS = "operators"

# The last match wins, so the generated lines come last and a marketplace's own come first.
_MARKER = "# `skillramp init --codeowners` rewrites what follows. Put your own lines above."
_SETTINGS_FOLDERS = ("catalog/", "review/", "rollout/")


def render(settings: Settings, owners: Mapping[str, str | None], forge: Forge = GITHUB) -> str:
    """Returns the generated lines. `owners` maps each skill's folder to its team."""

    def handle(team: str | None) -> str | None:
        # A marketplace that moves to GitLab may keep its teams' names, and so its `github` keys.
        keys = settings.teams.get(team or "", {})
        return keys.get(forge.name) or keys.get(GITHUB.name)

    lines = [_MARKER]
    if not handle(_OPERATORS):
        lines.append(f"# Give catalog/catalog.yaml a team `{_OPERATORS}` to own the settings.")
    lines += filter(None, [forge.section])
    protected = (*forge.protected_paths, *forge.shadowing_files, *_SETTINGS_FOLDERS)
    settings_paths = [(path, _OPERATORS) for path in protected]
    skill_paths = [(f"{folder}/", team) for folder, team in sorted(owners.items())]
    for path, team in [*settings_paths, *skill_paths]:
        if owner := handle(team):
            # A space, `#` or `*` in a folder's name must not become part of the pattern.
            pattern = re.sub(r"[^\w./-]", "?", path)
            lines.append(f"/{pattern} {owner}")
    return "\n".join(lines) + "\n"


def is_current(
    text: str, settings: Settings, owners: Mapping[str, str | None], forge: Forge = GITHUB
) -> bool:
    """Returns whether `text` is up to date. A hand-written file only needs all generated lines."""
    wanted = _rules(render(settings, owners, forge))
    _, marker, derived = text.partition(_MARKER)
    return _rules(derived) == wanted if marker else _rules(text) >= wanted


def refresh(
    text: str, settings: Settings, owners: Mapping[str, str | None], forge: Forge = GITHUB
) -> str:
    """Returns `text` with the generated lines replaced and the hand-written lines kept."""
    own = text.partition(_MARKER)[0].rstrip()
    return (f"{own}\n\n" if own else "") + render(settings, owners, forge)


def names_anyone(text: str) -> bool:
    return any("@" in word for rule in _rules(text) for word in rule)


def owners_of(text: str, folder: str) -> set[str]:
    """Returns who owns a folder: those on the last line that matches it or a folder around it."""
    found: list[str] = []
    for line in text.removeprefix("\ufeff").splitlines():
        pattern, *owners = line.partition("#")[0].split() or [""]
        pattern = pattern.removesuffix("/**").strip("/")
        if any(fnmatchcase(path, pattern) for path in (*parents(folder), folder)):
            found = owners
    return {owner.lower() for owner in found}


def _rules(text: str) -> set[tuple[str, ...]]:
    lines = text.removeprefix("\ufeff").splitlines()
    return {tuple(line.partition("#")[0].split()) for line in lines} - {()}
