"""Sends a folder's waiting events, and the list of the skills that it holds."""

import time

import msgspec

from skillramp.agent.coding_agents.hook.catalog import Catalog
from skillramp.agent.coding_agents.hook.scopes import Scope
from skillramp.agent.coding_agents.hook.state import editing, state_folder
from skillramp.agent.coding_agents.hook.usage import is_reporting_on
from skillramp.agent.spool import Spool
from skillramp.core import limits
from skillramp.core.protocol.events import Event, new_event_id


def send_reports(scope: Scope, catalog: Catalog) -> None:
    """What the catalog does not take now is sent at the end of a later turn, or the next start."""
    if not (is_reporting_on() and catalog.credentials.token):
        return
    # The events stay with the folder and not with the token, so a new login still sends them.
    spool = Spool(state_folder(scope) / "events", catalog.api)
    with editing(scope) as state:
        for event in state.events:
            spool.add(msgspec.convert({"id": new_event_id()} | event, Event))
        spool.save()
        state.events, used = [], list(state.newly_used)
    skills = [
        {
            "name": each["name"],
            "version": each["version"],
            "followed": each["followed"],
            "edited": each["edited"],
            "used": each["name"] in used,
        }
        for each in state.held.values()
    ]
    # The list goes first: if the catalog refuses it, the spool must not drop the events as refused.
    is_sent = catalog.attempt(
        lambda: catalog.api.post("installations", folder=state.id, skills=skills) and spool.send()
    )
    with editing(scope) as state:
        if is_sent:
            state.newly_used = [name for name in state.newly_used if name not in used]
            state.has_unsent = bool(state.events or state.newly_used)
        elif catalog.budget.left <= 0:
            state.quiet_until = time.time() + limits.HOOK_QUIET_S
