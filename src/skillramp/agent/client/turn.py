"""One run of a framework's agent: the skills that it is offered, and what is reported of them.

An adapter in `skillramp.frameworks` only connects this to its framework's hooks.
"""

import logging
import uuid
from collections.abc import Callable, Collection, Iterable, MutableMapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from skillramp.agent.client import events
from skillramp.agent.client.client import Client
from skillramp.agent.client.saved_state import read_state
from skillramp.agent.client.session import Session
from skillramp.agent.client.tool_definitions import Card, as_text, card_of, envelope, summary
from skillramp.agent.runtime.async_caller import AsyncCaller, call_in_thread
from skillramp.agent.runtime.loaded_skill import LoadedSkill
from skillramp.core import limits
from skillramp.core.errors import SkillrampError
from skillramp.core.sets import selects
from skillramp.core.skill.arguments import as_object
from skillramp.core.skill.names import VERSION_FILE, folder_name, for_tools, key
from skillramp.core.skill.result import Result, SkillError, failure, outcome

log = logging.getLogger("skillramp")

READ_SKILL = "read_skill"

Permissions = Iterable[str] | Callable[[Any], Iterable[str]]
States = MutableMapping[str, str]


@dataclass(frozen=True)
class AdapterOptions:
    client: Client
    skills: Collection[str] | None  # entries as in a set of catalog.yaml
    grants: Permissions  # or a function from the run's context to them
    states: States | None  # the host's store of `Session.state`, by conversation


class ToolReply(NamedTuple):
    text: str
    failed: bool


class AgentTurn:
    """Making one may wait for the catalog. A turn that `resumes` goes on after a pause."""

    def __init__(
        self,
        options: AdapterOptions,
        conversation: object,
        request: str,
        context: object,
        *,
        resumes: bool = False,
    ) -> None:
        self.session = session = _open(options, str(conversation or uuid.uuid4()), context)
        self._states = options.states
        if not resumes:
            session._open.latest_turn = {}
        self._used = session._open.latest_turn
        offered = _offer(session, options.skills, request)
        texts = [card for card, skill in offered if _is_for_reading(skill)]
        programs = [card for card, skill in offered if skill.manifest.type != "instructions"]
        self._skills = {for_tools(card.name): card.name for card in programs}
        self._skills.pop(READ_SKILL, None)
        self._folder = session.folder(texts) if texts else Path()
        self._texts = {
            name: card
            for card in texts
            if (self._folder / (name := folder_name(card.name))).is_dir()
        }
        # Each has `name`, `description` and `input_schema`.
        self.tools: list[dict[str, Any]] = [
            *(tool for tool in session.tools(programs, "anthropic") if tool["name"] != READ_SKILL),
            *([_read_skill_tool(self._texts)] if self._texts else []),
        ]

    def run(self, tool: str, params: Any, awaited_by: AsyncCaller | None = None) -> ToolReply:
        """Runs one of `tools`. It never raises for anything that a skill or a model did."""
        if tool == READ_SKILL:
            result = self._read(params)
            answer = envelope(result)
        else:
            result = self.session._call(self._skills[tool], params, None, None, awaited_by)
            answer = self.session._for_model(result)
        ran = outcome(result.status, result.error_code) != "not_run"
        if ran and result.skill and result.version:
            self._used[result.skill] = result.version
        self._save_state()
        return ToolReply(as_text(answer), result.status == "failed")

    async def arun(self, tool: str, params: Any) -> ToolReply:
        return await call_in_thread(partial(self.run, tool, params))

    def model_replied(self, tokens: int, tool_errors: int) -> None:
        """Reports a reply's tokens, and the errors before it, for each skill used so far.

        They do not wait for the turn's end, which a version that makes the agent loop never has.
        """
        values = {"tool_errors": tool_errors} | ({"tokens": tokens} if tokens else {})
        for name, version in self._used.copy().items():
            event = events.measure_event(self.session.id, name, values)
            event.version = version
            self.session._report(event)

    def finish(self, answer: object) -> None:
        """Runs the plans' checks on the final answer, which may take a while."""
        used = self._used.copy()
        self._used.clear()
        for name, version in used.items():
            if (state := self.session._assign(name)[0]) and state.judge:
                text = answer if isinstance(answer, str) else _as_json(answer)
                if event := events.checked_answer(self.session.id, state, version, text):
                    self.session._report(event)

    def _save_state(self) -> None:
        try:
            if self._states is not None:
                self._states[self.session.id] = self.session.state
        except Exception:  # The skill has run, so the model must get its result all the same.
            log.exception("a session's state was not saved")

    def _read(self, given: Any) -> Result:
        try:
            params = as_object(given)
        except SkillError as error:
            return failure(error.code, error.message)
        name, file = folder_name(str(params.get("name"))), params.get("file") or "SKILL.md"
        if (card := self._texts.get(name)) is None:
            return failure("NOT_FOUND", f"name must be one of {', '.join(self._texts)}.")
        folder = self._folder / name
        inside = (each for each in folder.rglob("*") if each.is_file() and not each.is_symlink())
        files = sorted(each.relative_to(folder).as_posix() for each in inside)
        files = [each for each in files if each != VERSION_FILE]
        if (file := str(file).removeprefix("./")) not in files:
            return failure("INVALID_INPUT", f"file must be one of {', '.join(files)}.")
        try:
            text = (folder / file).read_text("utf-8-sig")
        except UnicodeDecodeError:
            return failure("INVALID_INPUT", f"{folder / file} is not a text file.")
        if card.name not in self._used:
            self.session.used(card.name)
        data = {"text": text, "folder": str(folder), "files": files}
        return Result("success", data, version=card.version, skill=card.name)


def _open(options: AdapterOptions, conversation: str, context: object) -> Session:
    state = None if options.states is None else options.states.get(conversation)
    try:
        if state:
            read_state(state, conversation)
    except SkillrampError as error:  # The user would rather repeat a value than get no answer.
        log.warning("a conversation goes on without its saved state: %s", error)
        state = None
    grants = options.grants(context) if callable(options.grants) else options.grants
    return options.client.session(conversation, grants=grants, state=state)


def _offer(
    session: Session, entries: Collection[str] | None, request: str
) -> list[tuple[Card, LoadedSkill]]:
    """Chooses the turn's skills, adds those that they require, and loads them."""
    view = session._view()
    listings = {key(each.name): each for each in session._listings(view[0].skills, view)}
    if entries is not None:
        entries = [entries] if isinstance(entries, str) else entries
        wanted = [name for name, each in listings.items() if any(selects(e, each) for e in entries)]
    elif len(listings) <= limits.OFFERED_SKILLS:
        wanted = list(listings)
    else:
        # "And the other one?" fits no skill, and needs the one that answered before.
        fitting = session.route(request, limits.OFFERED_SKILLS)
        wanted = [*(key(card.name) for card in fitting), *session._open.memory.answered]
    offered = {}
    while wanted:
        if listing := listings.pop(name := wanted.pop(), None):
            try:
                skill = session._resolve(name, None, view).skill
            except SkillrampError as error:
                log.warning("%s is not offered in this turn: %s", listing.name, error)
                continue
            offered[name] = card_of(listing, 0), skill
            wanted += map(key, skill.manifest.requires)
    # In a steady order, the tools stay in the model's prompt cache.
    return [offered[name] for name in sorted(offered)]


def _is_for_reading(skill: LoadedSkill) -> bool:
    front = skill.package.skill_md.front_matter if skill.package.skill_md else {}
    is_for_people = str(front.get("disable-model-invocation")).lower() == "true"
    return skill.manifest.type == "instructions" and not is_for_people


def _read_skill_tool(texts: dict[str, Card]) -> dict[str, Any]:
    """Lists the skills under a parameter, because a tool's own description must be short."""
    listed = "\n".join(f"- {name}: {summary(card)}" for name, card in texts.items())
    other = "Leave this out to get the instructions. Then name one of their files to read."
    return {
        "name": READ_SKILL,
        "description": "Gives a skill's instructions. If one of the skills that are listed under "
        "`name` fits the request, read it first, and follow it.",
        "input_schema": {
            "type": "object",
            "properties": {
                "name": {"type": "string", "enum": list(texts), "description": listed},
                "file": {"type": "string", "description": other},
            },
            "required": ["name"],
        },
    }


def _as_json(answer: object) -> str:
    """Writes a structured answer, such as a Pydantic model or a dataclass, for the checks."""

    def plain(value: Any) -> Any:
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)

    try:
        return msgspec.json.encode(answer, enc_hook=plain).decode()
    except (TypeError, ValueError):
        return str(answer)
