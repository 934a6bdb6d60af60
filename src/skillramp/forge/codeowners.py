"""Generates GitHub's CODEOWNERS from the manifests, so that the two cannot drift apart."""

import re
from collections.abc import Mapping
from typing import Protocol

CODEOWNERS_FILE = ".github/CODEOWNERS"
OPERATORS = "operators"

# The last match wins on GitHub, so the derived lines come last and a marketplace's own come first.
_MARKER = "# `skillramp init --codeowners` rewrites what follows. Put your own lines above."
_SETTINGS_OWNERS = dict.fromkeys((".github", "catalog", "review", "rollout"), OPERATORS)


class Teams(Protocol):
    """The part of `snapshot.settings.Settings` that is needed here, a layer below it."""

    @property
    def teams(self) -> Mapping[str, Mapping[str, str]]: ...


def render(settings: Teams, owners: Mapping[str, str | None]) -> str:
    """Returns the generated lines. `owners` maps each skill's folder to its team."""
    lines = [_MARKER]
    if not settings.teams.get(OPERATORS, {}).get("github"):
        lines.append(f"# Give catalog/catalog.yaml a team `{OPERATORS}` to own the settings.")
    for folder, team in [*_SETTINGS_OWNERS.items(), *sorted(owners.items())]:
        if github := settings.teams.get(team or "", {}).get("github"):
            # A space, `#` or `*` in a folder's name must not become part of the pattern.
            pattern = re.sub(r"[^\w./-]", "?", folder)
            lines.append(f"/{pattern}/ {github}")
    return "\n".join(lines) + "\n"


def is_current(text: str, settings: Teams, owners: Mapping[str, str | None]) -> bool:
    """Returns whether `text` is up to date. A hand-written file only needs all generated lines."""
    wanted = _rules(render(settings, owners))
    _, marker, derived = text.partition(_MARKER)
    return _rules(derived) == wanted if marker else _rules(text) >= wanted


def refresh(text: str, settings: Teams, owners: Mapping[str, str | None]) -> str:
    """Returns `text` with the generated lines replaced and the hand-written lines kept."""
    own = text.partition(_MARKER)[0].rstrip()
    return (f"{own}\n\n" if own else "") + render(settings, owners)


def _rules(text: str) -> set[tuple[str, ...]]:
    lines = text.removeprefix("\ufeff").splitlines()
    return {tuple(line.partition("#")[0].split()) for line in lines} - {()}
