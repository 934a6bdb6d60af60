"""Counts each use of a skill once, and measures the turn that it was in."""

import os
from contextlib import suppress
from pathlib import Path

from skillramp.agent.coding_agents.agent import CodingAgent, HookEvent, Use, text_at
from skillramp.agent.coding_agents.state import AgentSession, HookState, LastUse, OpenUse, Unjudged

_MAX_TRANSCRIPT_BYTES = 32 << 20


def record_use(state: HookState, session_id: str, use: Use, counts_turns: bool, now: float) -> bool:
    """Returns False if this use was recorded before."""
    session, held = state.sessions[session_id], state.held[use.folder]
    # A model that was given a skill often reads its file too, and does so in pieces.
    opened = session["uses"].get(use.folder)
    is_same_use = opened and (counts_turns or "read" in (use.how, opened["how"]))
    if _is_repeat(session, use.key and f"{use.folder} {use.key}") or is_same_use:
        _await_answer(state, session, use)
        return False
    claim = state.claims.get(use.folder)
    claimed_by = claim["session"] if claim else session_id
    session["used"][use.folder] = LastUse(version=held["version"], claimed_by=claimed_by, at=now)
    subject = None
    if is_reporting_on() and state.may_report:
        state.newly_used = list(dict.fromkeys([*state.newly_used, held["name"]]))
        state.has_unsent = True
        state.last_use.pop(use.folder, None)
        subject = state.subject(held, session_id)
    if subject:
        state.last_use[use.folder] = {**subject, "at": now}
        state.queue({"type": "call", **subject, "status": "success", "observed": "use"}, now)
    evidence = None if not subject or subject.get("forced") else subject
    session["uses"].setdefault(
        use.folder, OpenUse(key=use.key, how=use.how, event=evidence, tool_errors=0)
    )
    _await_answer(state, session, use)
    return True


def _await_answer(state: HookState, session: AgentSession, use: Use) -> None:
    subject = session["uses"][use.folder]["event"] if use.folder in session["uses"] else None
    if subject and state.judge_of(subject["skill"]):
        session.setdefault("unjudged", {})[use.folder] = Unjudged(key=use.key, subject=subject)


def begin_turn(session: AgentSession, event: HookEvent) -> None:
    """An interrupted turn has no end, and the next one's answer must not pass for its own."""
    if session.get("unjudged"):
        # A use by name has the id of its prompt, and its hook may have run first.
        this = text_at(event.given, "prompt_id") or None
        session["unjudged"] = {
            n: use for n, use in session["unjudged"].items() if use["key"] == this
        }


def end_turn(
    state: HookState, session: AgentSession, agent: CodingAgent, event: HookEvent, now: float
) -> None:
    """Reports the measures of each skill that was used in the turn, once."""
    is_measured = any(use["event"] for use in session["uses"].values())
    if is_measured:
        agent.await_transcript(event)
    lines = _new_lines(session, Path(event.transcript)) if is_measured else []
    for folder, use in session["uses"].items():
        if folder in session["used"]:
            session["used"][folder]["at"] = now
        if use["event"]:
            values = agent.measure(event, lines, Use(folder, use["key"], use["how"]))
            if "tool_error" in agent.hooks.values():
                values["tool_errors"] = use["tool_errors"]
            if values:
                state.queue({"type": "measure", **use["event"], "values": values}, now)
    session["uses"], session["counted"], session["unlisted"] = {}, [], []
    session["seen_at"] = now


def is_reporting_on() -> bool:
    chosen = os.environ.get("SKILLRAMP_REPORTING", "").strip().lower()
    return chosen not in ("off", "0", "false", "no")


def record_tool_error(session: AgentSession, key: str) -> None:
    if session["uses"] and not _is_repeat(session, key):
        for use in session["uses"].values():
            use["tool_errors"] += 1


def skip_earlier_turns(session: AgentSession, transcript: str) -> None:
    """Keeps a resumed session from counting tokens that were reported before."""
    with suppress(OSError, ValueError):
        session["transcript_offset"] = Path(transcript).stat().st_size if transcript else 0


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
