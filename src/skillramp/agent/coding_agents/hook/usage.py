"""Records uses of skills and their measures. Every event that the hook reports is made here."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillramp.agent.coding_agents.agent import CodingAgent, Use
from skillramp.agent.coding_agents.hook.state import AgentSession, FolderState, Held, OpenUse
from skillramp.agent.folders.edits import version_on_disk
from skillramp.agent.folders.followed import edits_in, read_marker
from skillramp.core import limits

_MAX_TRANSCRIPT_BYTES = 32 << 20


def is_reporting_on() -> bool:
    chosen = os.environ.get("SKILLRAMP_REPORTING", "").strip().lower()
    return chosen not in ("off", "0", "false", "no")


def describe(state: FolderState, held: Held) -> dict[str, Any] | None:
    """Returns the fields that an event about a folder has, or None if the folder was edited."""
    path = Path(held["path"])
    about = {"session": state.shared_session, "skill": held["name"]}
    if not held["followed"]:
        # The engineer chose this version, so its use says nothing about a canary.
        version = version_on_disk(path)
        return about | {"version": version, "forced": True} if version else None
    marker = read_marker(path)
    if not (marker and marker.version):
        return None
    edits = edits_in(path, marker)
    if edits.changed or edits.missing:
        return None
    return about | {"version": marker.version, "revision": state.revision, "forced": False}


def record_use(state: FolderState, session: AgentSession, use: Use, now: float) -> None:
    held = state.held.get(use.folder)
    if held is None or _is_repeat(session, use.key and f"{use.folder} {use.key}"):
        return
    if held["name"] not in state.newly_used:
        state.newly_used.append(held["name"])
    state.has_unsent = True
    if (about := describe(state, held)) is None:
        state.last_use.pop(use.folder, None)
        return
    state.last_use[use.folder] = about | {"at": now}
    queue(state, {"type": "call", **about, "status": "success", "observed": "use", "at": now})
    if not about["forced"]:
        event = {name: about[name] for name in ("session", "revision", "skill", "version")}
        session["uses"].setdefault(use.folder, OpenUse(key=use.key, event=event, tool_errors=0))


def record_tool_error(session: AgentSession, key: str) -> None:
    if session["uses"] and not _is_repeat(session, key):
        for use in session["uses"].values():
            use["tool_errors"] += 1


def end_turn(
    state: FolderState, session: AgentSession, agent: CodingAgent, transcript: str, now: float
) -> None:
    """Reports the measures of each skill that was used in the turn."""
    lines = _new_lines(session, Path(transcript)) if session["uses"] else []
    for folder, use in session["uses"].items():
        values = {"tool_errors": use["tool_errors"]} if agent.failure_event else {}
        if tokens := agent.count_tokens(lines, Use(folder, use["key"])):
            values["tokens"] = tokens
        if values:
            queue(state, {"type": "measure", **use["event"], "values": values, "at": now})
    session["uses"], session["counted"] = {}, []


def skip_earlier_turns(session: AgentSession, transcript: str) -> None:
    """Keeps a resumed session from counting tokens that were reported before."""
    with suppress(OSError, ValueError):
        session["transcript_offset"] = Path(transcript).stat().st_size


def queue(state: FolderState, event: dict[str, Any]) -> None:
    state.events = [*state.events[1 - limits.HOOK_WAITING_EVENTS :], event]
    state.has_unsent = True


def _is_repeat(session: AgentSession, key: str) -> bool:
    if key in session["counted"]:
        return True
    session["counted"] += [key] if key else []
    return False


def _new_lines(session: AgentSession, transcript: Path) -> list[bytes]:
    with suppress(OSError, ValueError):
        if transcript.is_file():
            size = transcript.stat().st_size
            start = session["transcript_offset"] if session["transcript_offset"] <= size else 0
            with transcript.open("rb") as file:
                file.seek(max(start, size - _MAX_TRANSCRIPT_BYTES))
                lines = file.read(_MAX_TRANSCRIPT_BYTES).splitlines()
                session["transcript_offset"] = file.tell()
            return lines
    return []
