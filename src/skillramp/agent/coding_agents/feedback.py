"""Sends a thumbs-up or thumbs-down for a skill that a coding agent used here."""

import time
import uuid
from pathlib import Path
from typing import Any, NamedTuple

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.hook import usage
from skillramp.agent.coding_agents.hook.scopes import Scope, find_scopes
from skillramp.agent.coding_agents.hook.state import editing
from skillramp.agent.coding_agents.hook.sync import survey
from skillramp.agent.http import Api, Unreachable
from skillramp.core import limits
from skillramp.core.errors import InvalidRequest, NotFound, Refused
from skillramp.core.skill.agent_skill import folder_name


class FeedbackReceipt(NamedTuple):
    skill: str
    version: str
    is_sent: bool  # otherwise the hook sends it later


def give_feedback(
    root: Path, catalog: Api, name: str, good: bool, reason: str | None
) -> FeedbackReceipt:
    if not usage.is_reporting_on():
        raise Refused("SKILLRAMP_REPORTING is off, so no feedback is sent")
    reason = (reason or "").strip().encode(errors="replace").decode() or None
    if reason and len(reason) > limits.FEEDBACK_REASON_CHARS:
        raise InvalidRequest(
            f"the reason may have at most {limits.FEEDBACK_REASON_CHARS:,} characters"
        )
    scope, about = _last_use(root, name)
    event = about | {"type": "feedback", "good": good, "reason": reason, "at": time.time()}
    event["session"] = about["session"] or uuid.uuid4().hex
    try:
        receipt = catalog.post("events", events=[event | {"id": uuid.uuid4().hex}])
    except Unreachable:
        if not scope.follow_file.exists():
            raise
        with editing(scope) as state:
            usage.queue(state, event)
        return FeedbackReceipt(about["skill"], about["version"], is_sent=False)
    if receipt["rejected"]:
        raise Refused(f"the catalog rejected the feedback: {receipt['rejected'][0]['reason']}")
    return FeedbackReceipt(about["skill"], about["version"], is_sent=True)


def _last_use(root: Path, name: str) -> tuple[Scope, dict[str, Any]]:
    """Returns the latest use by any agent, since a newer session may have changed the folder."""
    folder, found = folder_name(name), []
    scopes = [s for agent in AGENTS.values() for s in find_scopes(agent, str(root)) if s.is_in_use]
    for scope in scopes:
        with editing(scope) as state:
            survey(scope, state)
        held, last = state.held.get(folder), state.last_use.get(folder)
        current = held and usage.describe(state, held)
        if held and not held["followed"] and last and last["version"] != held["version"]:
            last = None  # the engineer has installed another version since
        if about := last or current:
            found.append((scope, about))
        elif held:
            found.append(
                (scope, {"skill": held["name"], "version": held["version"], "session": ""})
            )
    if not found:
        raise NotFound(f"{name} is neither followed nor installed here")
    scope, about = max(found, key=lambda each: (each[1].get("at", 0), each[0].follow_file.exists()))
    # Feedback on an edited folder, or from no session, is shown to the owner and is no evidence.
    return scope, about if about["session"] else about | {"forced": True}
