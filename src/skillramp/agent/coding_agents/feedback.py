"""Sends a thumbs-up or thumbs-down for a skill that a coding agent used here."""

import time
import uuid
from contextlib import closing
from pathlib import Path

import msgspec

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.state import Subject, editing
from skillramp.agent.coding_agents.uses import is_reporting_on
from skillramp.agent.coding_agents.workspace import Workspace, find_workspaces
from skillramp.agent.credentials import credentials_for
from skillramp.agent.http import Api, Unreachable
from skillramp.core import limits
from skillramp.core.errors import InvalidRequest, NotFound, Refused, SkillrampError
from skillramp.core.protocol.events import EventBatch, FeedbackEvent, Receipt, new_event_id
from skillramp.core.skill.names import folder_name


def give_feedback(
    root: Path, name: str, good: bool, reason: str | None
) -> tuple[FeedbackEvent, Unreachable | None]:
    """Returns the feedback, and the error if it has to wait for the hook to send it later."""
    if not is_reporting_on():
        raise Refused("SKILLRAMP_REPORTING is off, so no feedback is sent")
    reason = (reason or "").strip().encode(errors="replace").decode() or None
    if reason and len(reason) > limits.FEEDBACK_REASON_CHARS:
        raise InvalidRequest(
            f"the reason may have at most {limits.FEEDBACK_REASON_CHARS:,} characters"
        )
    workspace, subject = _last_use(root, name)
    with editing(workspace) as state:
        catalog = state.catalog
    if (credentials := credentials_for(catalog)) is None:
        raise SkillrampError(f"there is no catalog: run `skillramp login {catalog or 'URL'}`")
    event = FeedbackEvent(
        id=new_event_id(),
        at=time.time(),
        session=subject["session"] or uuid.uuid4().hex,
        revision=subject.get("revision"),
        skill=subject["skill"],
        version=subject["version"],
        # Feedback on an edited folder, or from no session, is shown and is no evidence.
        forced=subject.get("forced", False) or not subject["session"],
        good=good,
        reason=reason,
    )
    try:
        with closing(Api(*credentials)) as api:
            receipt = api.call("POST", "events", send=EventBatch([event]), expect=Receipt)
    except Unreachable as error:
        if not workspace.is_connected:
            raise
        with editing(workspace) as state:
            state.queue(msgspec.to_builtins(event), time.time())
        return event, error
    if receipt.rejected:
        raise Refused(f"the catalog rejected the feedback: {receipt.rejected[0].reason}")
    return event, None


def _last_use(root: Path, name: str) -> tuple[Workspace, Subject]:
    """Returns the latest use by any agent, since a newer session may have changed the folder."""
    folder, found = folder_name(name), []
    workspaces = (each for agent in AGENTS.values() for each in find_workspaces(agent, str(root)))
    for workspace in (each for each in workspaces if each.is_in_use):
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
