"""Checks in with the catalog, and brings the followed folders to the session's versions."""

import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillramp.agent.coding_agents.hook import placement
from skillramp.agent.coding_agents.hook.catalog import Catalog
from skillramp.agent.coding_agents.hook.deadline import TimeBudget
from skillramp.agent.coding_agents.hook.placement import FollowedSkill, Messages, Standing
from skillramp.agent.coding_agents.hook.scopes import Scope
from skillramp.agent.coding_agents.hook.state import FolderState, Held, editing
from skillramp.agent.folders.edits import version_on_disk
from skillramp.agent.folders.followed import edits_in, read_marker
from skillramp.agent.http import Unreachable
from skillramp.core import limits
from skillramp.core.errors import InvalidFile, SkillrampError

if TYPE_CHECKING:
    from skillramp.core.skill.agent_skill import AgentSkill


def refresh(scope: Scope, catalog: Catalog, download_s: float = limits.HOOK_DOWNLOAD_S) -> Messages:
    """Updates a scope's folders. What cannot be fetched stays as it is, until the next prompt."""
    with editing(scope) as state:
        try:
            survey(scope, state)
        except InvalidFile as error:
            return Messages([f"skills stay as they are until you fix {error}"])
        messages = Messages(list(placement.remove_unfollowed(scope, state.follow)))
        session = state.shared_session if state.has_live_session(time.time()) else None
        request: dict[str, Any] = {
            "session": session,
            "revision": state.revision if session else None,
            "follow": list(state.follow.values()),
            "held": {each["name"]: each["version"] for each in state.held.values()},
        }
        state.check_in, state.direct_url = request, catalog.direct_url()

    response = catalog.check_in(request)
    skills = []
    if state.follow and not scope.may_write:
        link = scope.agent.skills_dir
        messages.for_user.append(f"nothing is followed, because {link} leads out of this project.")
    elif response:
        budget = TimeBudget(download_s)
        skills = list(_download(scope, state, response["skills"], catalog, budget, messages))

    with editing(scope) as state:
        if response and session in (None, state.shared_session):
            for skill in skills:
                placement.place(scope, skill, messages)
            state.changes |= {f: (time.time(), text) for f, text in messages.for_model.items()}
            survey(scope, state)
            for held in state.held.values():
                if not held["followed"] and (standing := response["skills"].get(held["name"])):
                    name, version = held["name"], held["version"]
                    messages.for_user += placement.about_locked(scope, name, version, standing)
            state.may_report, state.has_unsent = response["may_report"], True
            state.revision = response["revision"] if session else state.revision
            known = None if catalog.failure else response["fingerprint"]
            state.check_in = request | {"revision": response["revision"], "known": known}
        state.quiet_until = time.time() + limits.HOOK_QUIET_S if catalog.budget.left <= 0 else 0
    if advice := catalog.advice():
        messages.for_user.insert(0, advice)
    return messages


def survey(scope: Scope, state: FolderState) -> None:
    """Records in the state which skills are on disk. It changes no folder."""
    if state.settings_stamp != scope.settings_stamp():
        from skillramp.agent.coding_agents.hook.settings import load_settings

        load_settings(scope, state)
    state.held = {}
    # If a skill is locked in several folders, the one that this agent reads comes last and wins.
    for name, text in sorted(state.locked, key=lambda e: Path(e[1]).parent == scope.skills_dir):
        if version := version_on_disk(Path(text)):
            held = Held(name=name, version=version, path=text, followed=False, edited=False)
            state.held[Path(text).name] = held
    for folder, name in state.follow.items():
        path = scope.skills_dir / folder
        if (marker := read_marker(path)) and marker.version:
            edited = bool(edits_in(path, marker).changed)
            state.held[folder] = Held(
                name=name, version=marker.version, path=str(path), followed=True, edited=edited
            )


def _download(
    scope: Scope,
    state: FolderState,
    standings: Mapping[str, Standing],
    catalog: Catalog,
    budget: TimeBudget,
    messages: Messages,
) -> Iterator[FollowedSkill]:
    """Yields each followed skill, with its release if the folder needs one."""
    for folder, name in state.follow.items():
        standing, release = standings.get(name), None
        if standing is None and not catalog.credentials.token:
            continue  # it may only be hidden from visitors
        if standing and catalog.failure is None and _needs(scope.skills_dir / folder, standing):
            try:
                release = budget.run(partial(_fetch, catalog, standing))
            except (Unreachable, TimeoutError) as error:
                catalog.failure = error
            except SkillrampError as error:
                messages.for_user.append(f"{name} stays as it is, because {error}.")
        yield FollowedSkill(name, folder, state.check_in["held"].get(name), standing, release)


def _needs(path: Path, standing: Standing) -> bool:
    marker = read_marker(path)
    if marker and marker.digest == standing["digest"]:
        return bool(edits_in(path, marker).missing)
    return standing["version"] is not None


def _fetch(catalog: Catalog, standing: Standing) -> "AgentSkill":
    # These take longer to import than the rest of a start with nothing new.
    from skillramp.agent.folders.download import download
    from skillramp.core.skill.agent_skill import agent_skill

    name, version, digest = standing["name"], standing["version"], standing["digest"]
    return agent_skill(download(catalog.api, name, version, digest))
