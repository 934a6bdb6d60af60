"""Sends a thumbs-up or thumbs-down for a skill that a coding agent used here.

The prompt of that turn is sent only by `share`, which its caller must have asked the user about.
"""

import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from skillramp.agent.coding_agents import AGENTS, prompts
from skillramp.agent.coding_agents.state import Subject, editing
from skillramp.agent.coding_agents.uses import is_reporting_on
from skillramp.agent.coding_agents.workspace import Workspace, find_workspaces
from skillramp.agent.credentials import credentials_for
from skillramp.agent.http import Api, Unreachable
from skillramp.core import limits
from skillramp.core.errors import InvalidRequest, NotFound, Refused, SkillrampError
from skillramp.core.protocol.events import EventBatch, FeedbackEvent, Receipt, new_event_id
from skillramp.core.protocol.failures import FailureIds, FailureToShare, Withdrawal
from skillramp.core.skill.names import folder_name


class GivenFeedback(NamedTuple):
    event: FeedbackEvent
    delayed_by: Unreachable | None  # then the hook sends it later
    workspace: Workspace
    used_at: float | None  # None: that version was not used here


def give_feedback(root: Path, name: str, good: bool, reason: str | None) -> GivenFeedback:
    if not is_reporting_on():
        raise Refused("SKILLRAMP_REPORTING is off, so no feedback is sent")
    reason = _storable(reason or "") or None
    if reason and len(reason) > limits.FEEDBACK_REASON_CHARS:
        raise InvalidRequest(
            f"the reason may have at most {limits.FEEDBACK_REASON_CHARS:,} characters"
        )
    workspace, subject = _last_use(root, name)
    with editing(workspace) as state:
        catalog = state.catalog
        # The folder stands in for a session, so that this counts once too if it is repeated.
        session = subject["session"] or f"folder-{state.id}"
    event = FeedbackEvent(
        id=new_event_id(),
        at=time.time(),
        session=session,
        revision=subject.get("revision"),
        skill=subject["skill"],
        version=subject["version"],
        # Feedback on an edited folder, or from no session, is shown and is no evidence.
        forced=subject.get("forced", False) or not subject["session"],
        good=good,
        reason=reason,
    )
    try:
        with _open(catalog) as api:
            receipt = api.call("POST", "events", send=EventBatch([event]), expect=Receipt)
    except Unreachable as error:
        if not workspace.is_connected:
            raise
        with editing(workspace) as state:
            state.queue(msgspec.to_builtins(event), time.time())
        return GivenFeedback(event, error, workspace, subject.get("at"))
    if receipt.rejected:
        raise Refused(f"the catalog rejected the feedback: {receipt.rejected[0].reason}")
    return GivenFeedback(event, None, workspace, subject.get("at"))


def failure_to_share(given: GivenFeedback) -> tuple[FailureToShare, int]:
    """Returns all that `share` would send, and how many likely secrets were taken out of it."""
    from skillramp.core.secrets import redact

    event, folder = given.event, folder_name(given.event.skill)
    if given.delayed_by:  # A prompt never waits in the queue, which is sent with nobody there.
        raise SkillrampError("the prompt was not shared: run this again once the catalog is back")
    if given.used_at is None:
        raise Refused(
            f"there is no prompt to share: {event.skill} {event.version} was not used here"
        )
    with editing(given.workspace):
        prompt = prompts.of_use(given.workspace, folder, given.used_at, time.time())
    if prompt is None:
        raise Refused(
            f"there is no prompt to share: that of the turn which last used {event.skill} has "
            f"expired, was longer than {limits.SHARED_PROMPT_CHARS:,} characters, or was not kept"
        )
    prompt, hidden = redact(_storable(prompt))
    text = prompt[: limits.SHARED_PROMPT_CHARS]  # a mark may be longer than what it hides
    return FailureToShare(event.session, event.version or "", text, event.reason or ""), hidden


def share(given: GivenFeedback, failure: FailureToShare) -> str:
    """Sends the failure to the catalog that got the feedback, and returns its id."""
    with editing(given.workspace) as state:
        catalog = state.catalog
    with _open(catalog) as api:
        return api.call("POST", "failures", given.event.skill, send=failure, expect=FailureIds).ids[
            0
        ]


def withdraw(root: Path, name: str, id: str | None) -> list[str]:
    """Deletes one shared prompt, or all of this user's about a skill, and returns their ids."""
    catalog = ""
    for workspace in _workspaces(root):
        with editing(workspace) as state:
            state.read_settings(workspace)
            # The skill's own folder decides, but the skill may be gone from here by now.
            catalog = (
                state.catalog if folder_name(name) in state.last_use else catalog or state.catalog
            )
    with _open(catalog) as api:
        return api.call(
            "POST", "failures", name, "withdraw", send=Withdrawal(id), expect=FailureIds
        ).ids


def _open(catalog: str) -> closing[Api]:
    if (credentials := credentials_for(catalog)) is None:
        raise SkillrampError(f"there is no catalog: run `skillramp login {catalog or 'URL'}`")
    return closing(Api(*credentials))


def _storable(text: str) -> str:
    return text.strip().replace("\0", "").encode(errors="replace").decode()


def _workspaces(root: Path) -> list[Workspace]:
    found = (each for agent in AGENTS.values() for each in find_workspaces(agent, str(root)))
    return [each for each in found if each.is_in_use]


def _last_use(root: Path, name: str) -> tuple[Workspace, Subject]:
    """Returns the latest use by any agent, since a newer session may have changed the folder."""
    folder, found = folder_name(name), []
    for workspace in _workspaces(root):
        with editing(workspace) as state:
            state.read_settings(workspace)
            state.survey(workspace)
        held, last = state.held.get(folder), state.last_use.get(folder)
        if held and not (last and (held["followed"] or last["version"] == held["version"])):
            # It was not used yet, or the engineer has installed another version since.
            edited = Subject(session="", skill=held["name"], version=held["version"])
            last = state.subject(held, "") or edited
        if last:
            found.append((workspace, last))
    if not found:
        raise NotFound(f"{name} is neither followed nor installed here")
    return max(found, key=lambda each: (each[1].get("at", 0), each[0].follow_file.exists()))
