"""Sends the catalog what was used, and which skills a folder holds."""

import time

from skillramp.agent.coding_agents.connection import Connection
from skillramp.agent.coding_agents.state import editing, spool_folder
from skillramp.agent.coding_agents.uses import is_reporting_on
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.core import limits


def send_reports(workspace: Workspace, catalog: Connection) -> None:
    """What the catalog does not take now is sent at the end of a later turn, or the next start."""
    if not (is_reporting_on() and catalog.credentials.token):
        return
    with editing(workspace) as state:
        if not (state.has_unsent and state.may_report) or state.is_quiet(time.time()):
            return
        catalog.choose_route(state.routes)
    events, used = state.events, state.newly_used
    skills = [
        {name: value for name, value in each.items() if name != "path"}
        | {"used": each["name"] in used}
        for each in state.held.values()
    ]
    # The list goes first: if the catalog refuses it, the events must not be dropped too.
    is_sent = catalog.post("installations", {"folder": state.id, "skills": skills}) is not None
    is_behind = len(events) > limits.BATCH_EVENTS or any(spool_folder(workspace).glob("*.json"))
    if is_sent and events and not is_behind:
        is_sent = catalog.post("events", {"events": events}) is not None
    if is_behind or (events and not is_sent):
        is_sent = _send_through_spool(workspace, catalog)
    with editing(workspace) as state:
        if is_sent:
            state.events = [each for each in state.events if each not in events]
            state.newly_used = [name for name in state.newly_used if name not in used]
            state.has_unsent = bool(state.events or state.newly_used)
        elif catalog.budget.left <= 0:
            state.quiet_since = time.time()


def _send_through_spool(workspace: Workspace, catalog: Connection) -> bool:
    """Moves the events to files, so that an outage does not slow every hook, and sends those."""
    import msgspec

    from skillramp.agent.spool import Spool
    from skillramp.core.protocol.events import Event

    spool = Spool(spool_folder(workspace), catalog.api)
    with editing(workspace) as state:
        for event in state.events:
            spool.add(msgspec.convert(event, Event))
        spool.save()
        state.events = []
    return bool(catalog.attempt(spool.send))
