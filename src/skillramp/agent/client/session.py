"""`Session`: routing, calls and feedback for one conversation."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from skillramp.agent.client import events, tool_definitions
from skillramp.agent.client.core import ClientCore
from skillramp.agent.client.saved_state import write_state
from skillramp.agent.client.session_revisions import OpenSession, SessionView
from skillramp.agent.client.tool_definitions import Card, card_of
from skillramp.agent.http import Unreachable
from skillramp.agent.runtime import tracing
from skillramp.agent.runtime.async_caller import AsyncCaller, call_in_thread, in_thread
from skillramp.agent.runtime.calling_session import (
    BrokenRelease,
    CallingSession,
    CallRecord,
    PendingCall,
    Resolved,
)
from skillramp.agent.runtime.host_error import HostError
from skillramp.agent.spool import Finish
from skillramp.core.assign import Assignment
from skillramp.core.errors import InvalidFile, NotFound, SkillrampError
from skillramp.core.formats.documents import nearest
from skillramp.core.protocol.events import (
    CallEvent,
    Event,
    FeedbackEvent,
    Offered,
    RouteEvent,
    new_event_id,
)
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import folder_name, for_tools, key
from skillramp.core.skill.result import Result
from skillramp.core.snapshot import SkillState, Snapshot

log = logging.getLogger("skillramp")

_ToolFormat = Literal["openai", "responses", "anthropic"]


class Session:
    """One conversation, which keeps its versions of the skills. `Client.session` returns it."""

    def __init__(self, core: ClientCore, opened: OpenSession, grants: Collection[str]) -> None:
        self._core, self._source, self._open = core, core.source, opened
        self._scope = CallingSession(
            self._resolve, self._report_call, opened.id, grants, opened.memory, is_traced=True
        )

    @property
    def id(self) -> str:
        return self._open.id

    @property
    def revision(self) -> str:
        """The catalog's revision when the session began. It resumes one without a request."""
        self._view()
        return self._open.revision

    @property
    def state(self) -> str:
        """Text with which another process goes on with this conversation.

        It holds the revision, the prerequisites met and the remembered values, and no sensitive
        value. Save it after each turn, and pass it to `Client.session` as `state`.
        """
        return write_state(self._core.sessions.save(self._open))

    def active_version(self, name: str) -> str | None:
        """Returns the version that this session gets, or None if it may not see the skill."""
        chosen = self._assign(name)[1]
        return chosen.version if chosen else None

    def route(
        self,
        request: str,
        k: int = 5,
        *,
        min_score: float | None = None,
        domain: str | None = None,
        tag: str | None = None,
        context: Sequence[str] = (),
    ) -> list[Card]:
        """Returns the skills that fit, best first, or []. `context` is the earlier turns."""
        snapshot, number = self._view()
        index = self._core.skills.index(snapshot)
        broken, exclude = set(self._with_open_breaker()), set[str]()
        for name, versions in index.varying.items():
            chosen = self._open.assignment(snapshot.skills[name], snapshot, number)
            exclude.update(f"{name}@{v}" for v in versions if not chosen or v != chosen.version)
        search = partial(
            index.router.search,
            request,
            k=k,
            min_score=min_score,
            domain=domain,
            tag=tag,
            context=context,
        )
        cards = [card_of(match.listing, match.score) for match in search(exclude=exclude | broken)]
        event = RouteEvent(
            id=new_event_id(),
            session=self.id,
            offered=[Offered(card.name, card.version, card.score) for card in cards[:50]],
            unavailable=bool(broken and not cards and search(exclude=exclude)),
        )
        payloads = snapshot.capture == "payloads"
        self._report(
            event, events.add_request(event, request, self._open.memory) if payloads else None
        )
        return cards

    async def aroute(
        self,
        request: str,
        k: int = 5,
        *,
        min_score: float | None = None,
        domain: str | None = None,
        tag: str | None = None,
        context: Sequence[str] = (),
    ) -> list[Card]:
        """Runs `route` without blocking the event loop."""
        return await in_thread(
            lambda: self.route(
                request, k, min_score=min_score, domain=domain, tag=tag, context=context
            )
        )

    def call(
        self,
        name: str,
        params: Mapping[str, Any] | str | None = None,
        *,
        idempotency_key: str | None = None,
        version: str | None = None,
    ) -> Result:
        """Runs a skill. It never raises for anything that a skill or a model did."""
        return self._call(name, params, idempotency_key, version)

    async def acall(
        self,
        name: str,
        params: Mapping[str, Any] | str | None = None,
        *,
        idempotency_key: str | None = None,
        version: str | None = None,
    ) -> Result:
        """Runs `call` without blocking the event loop. Cancelling it ends the skill's worker."""
        return await call_in_thread(partial(self._call, name, params, idempotency_key, version))

    def folder(self, cards: Iterable[Card] | None = None) -> Path:
        """Returns a folder with this session's SKILL.md skills, or those among `cards`.

        It is for an agent framework's own loader, and is never rewritten. Ask again at each turn,
        because a rollback gives another one. A skill that cannot be loaded now is left out.
        """
        from skillramp.agent.client.session_folder import folder_with

        view, packages = self._view(), {}
        names = view[0].skills if cards is None else (card.name for card in cards)
        for listing in self._listings(names, view):
            if listing.type in ("instructions", ""):
                try:
                    skill = self._resolve(listing.name, None, view).skill
                except SkillrampError as error:
                    log.warning("%s is left out of a session's folder: %s", listing.name, error)
                    continue
                needs = skill.manifest.permission
                is_allowed = not needs or needs in self._scope.grants
                if skill.manifest.type == "instructions" and is_allowed:
                    packages[skill.key] = skill.package
        path = folder_with(packages.values())
        self._open.folder_view = view
        return path

    async def afolder(self, cards: Iterable[Card] | None = None) -> Path:
        """Runs `folder` without blocking the event loop."""
        return await in_thread(partial(self.folder, cards))

    def used(self, name: str) -> None:
        """Reports that a loader gave the model a skill of `folder`. An unknown name is ignored."""
        # After a rollback, the loader still has the version that was in its folder.
        view = self._open.folder_view or self._view()
        for listing in self._listings([_real_name(view[0], str(name), folder_name)], view):
            self._open.memory.succeeded.add(key(listing.name))
            self._open.memory.answered[key(listing.name)] = listing.version
            self._report(
                CallEvent(
                    id=new_event_id(),
                    session=self.id,
                    skill=listing.name,
                    version=listing.version,
                    status="success",
                    observed="use",
                )
            )

    def feedback(self, name: str, good: bool) -> None:
        """Reports a thumbs-up or down for this session's version. An unknown name is ignored."""
        state, chosen = self._assign(name)
        if state and chosen and chosen.version:
            # After a rollback, the user still means the version that answered.
            version = self._open.memory.answered.get(key(name), chosen.version)
            self._report(
                FeedbackEvent(
                    id=new_event_id(),
                    session=self.id,
                    skill=state.name,
                    version=version,
                    good=bool(good),
                )
            )

    def measure(self, name: str | None = None, /, **values: float) -> None:
        """Reports your own measures, such as `correct=False`, of one skill or of each that it used.

        Any process may call it, before or after the session's calls. Raises `SkillrampError`
        unless each value is true, false or a finite number.
        """
        event = events.measure_event(self.id, None if name is None else str(name), values)
        if self._view()[0].revision:
            self._report(event)
        else:  # The catalog has not answered yet, so the event waits in the spool.
            self._source.report(event)

    def describe(self, name: str) -> dict[str, Any]:
        """Returns a skill's description and contract, or raises `SkillrampError`."""
        skill = self._resolve(name, None).skill
        manifest = skill.manifest.to_json()
        card = {field: manifest[field] for field in _DESCRIBED}
        if state := self._assign(name)[0]:
            card |= {"status": state.status, "replaced_by": state.replaced_by}
        return card | {
            "parameters": tool_definitions.input_schema(skill, self._open.memory.recall(skill))
        }

    def prompt(self, cards: Iterable[Card]) -> str:
        """Returns a compact list of these skills, for a system prompt."""
        return tool_definitions.prompt(cards)

    def tools(self, cards: Iterable[Card], format: _ToolFormat = "openai") -> list[Any]:
        """Returns tool definitions. A skill that cannot be loaded now is left out."""
        if format not in ("openai", "responses", "anthropic"):
            raise ValueError(f"format must be openai, responses or anthropic, not {format!r}")
        definitions = []
        for card in cards:
            try:
                skill = self._resolve(card.name, None).skill
            except SkillrampError:
                continue
            schema = tool_definitions.input_schema(skill, self._open.memory.recall(skill))
            definitions.append(tool_definitions.definition(card, schema, format))
        return definitions

    async def atools(self, cards: Iterable[Card], format: _ToolFormat = "openai") -> list[Any]:
        """Runs `tools` without blocking the event loop."""
        return await in_thread(partial(self.tools, cards, format))

    def answer(self, tool_call: Any) -> Any:
        """Runs a model's tool call, and returns the message to append, in that API's form."""
        return self._answer(tool_call)

    async def aanswer(self, tool_call: Any) -> Any:
        """Runs `answer` without blocking the event loop. Cancelling it ends the skill's worker."""
        return await call_in_thread(partial(self._answer, tool_call))

    def _answer(self, tool_call: Any, awaited_by: AsyncCaller | None = None) -> Any:
        call = tool_definitions.parse_tool_call(tool_call)
        name = _real_name(self._source.snapshot, call.name, for_tools)
        result = self._call(name, call.arguments, None, None, awaited_by)
        return tool_definitions.reply(call, self._for_model(result))

    def _call(
        self,
        name: str,
        params: Mapping[str, Any] | str | None,
        idempotency_key: str | None,
        version: str | None,
        awaited_by: AsyncCaller | None = None,
    ) -> Result:
        call = PendingCall(self._scope, None if idempotency_key is None else str(idempotency_key))
        call.forced, call.awaited_by = version is not None, awaited_by
        name, shadows = str(name)[:200], self._core.shadows
        with events.CallDrafts(self._source, self._open) as call.drafts:
            if name in shadows.called or call.forced:
                return self._core.runtime.call(call, name, params, version)
            with shadows.first_call(call, name):
                return self._core.runtime.call(call, name, params)

    def _cards(self, domains: Collection[str]) -> list[Card]:
        """Returns a card for every skill of these domains that this session gets."""
        wanted, view = {domain.casefold() for domain in domains}, self._view()
        listings = self._listings(view[0].skills if wanted else (), view)
        return [card_of(each, 0) for each in listings if each.domain.casefold() in wanted]

    def _listings(self, names: Iterable[str], view: SessionView) -> Iterator[Listing]:
        """Yields the listing of this session's version, for each of these skills that it gets."""
        for name in names:
            state, chosen = self._assign(name, view)
            if state and chosen and chosen.version in state.offers:
                yield state.listing(chosen.version)

    def _for_model(self, result: Result) -> dict[str, Any]:
        """Returns the result as a model may see it, with sensitive values hidden."""
        data = self._open.memory.hide_from_model(result.data)
        return tool_definitions.envelope(result) | {"data": data}

    def _view(self) -> SessionView:
        self._core.background.start()
        return self._core.sessions.view(self._open)

    def _assign(
        self, name: str, view: SessionView | None = None
    ) -> tuple[SkillState | None, Assignment | None]:
        snapshot, number = view or self._view()
        state = snapshot.skills.get(key(name))
        return state, self._open.assignment(state, snapshot, number) if state else None

    def _resolve(self, name: str, version: str | None, view: SessionView | None = None) -> Resolved:
        state, chosen = self._assign(name, view)
        if state is None or chosen is None:
            if reason := self._source.why_absent(name):
                raise SkillrampError(reason)
            skills = self._source.snapshot.skills.values()
            meant = nearest(name, (each.name for each in skills if each.active_version))
            hint = f" Did you mean {meant}?" if meant else ""
            raise NotFound(f"There is no skill named {name!r}.{hint}")
        if version is not None:
            digest = self._source.digest(state, version := str(version))
        elif (version := chosen.version) and version in state.offers:
            digest = state.offers[version].digest
        else:
            raise SkillrampError("it has no stable release for this caller")
        try:
            skill = self._core.skills.skill(state, version, digest)
        except InvalidFile as error:
            raise BrokenRelease(state.name, version, error) from None
        except Unreachable as error:
            raise HostError("catalog_unreachable", str(error)) from None
        return Resolved(skill, digest, self._open.id if chosen.trial else None, chosen.arm)

    def _with_open_breaker(self) -> Iterable[str]:
        """Yields the skills that `route` leaves out.

        During a canary, both versions' breakers must be open. Otherwise only one arm would go on
        reporting the errors of a shared outage, and would be blamed for them.
        """
        breaker = self._core.runtime.breaker
        for name in breaker.failing_skills():
            state, chosen = self._assign(name)
            if state and chosen and chosen.version in state.offers:
                versions = {chosen.version}
                if chosen.trial and chosen.trial.canary == state.now.canary and state.now.percent:
                    versions |= {chosen.trial.stable, chosen.trial.canary}
                offers = (state.offers[version] for version in versions if version)
                session = self.id if chosen.trial else None
                if all(breaker.is_open(name, offer.digest, session) for offer in offers):
                    yield name

    def _report_call(self, record: CallRecord) -> None:
        result, memory = record.result, self._open.memory
        if result.error_code and self._core.runtime.pool.closed:
            return  # The host's exit may have ended the call, which says nothing of the release.
        if result.skill and result.version and not record.forced:
            memory.answered[key(result.skill)] = result.version
            self._core.shadows.submit(record, self._scope, self._report)
        payloads = self._source.snapshot.capture == "payloads"
        event = events.call_event(record, self.id, memory, payloads)
        has_text = payloads or result.error_code or memory.is_sensitive
        self._report(event, events.vouch_for(event, memory, payloads) if has_text else None)

    def _report(self, event: Event, finish: Finish | None = None) -> None:
        snapshot = self._source.snapshot
        if snapshot.caller.role == "agent":
            event.revision, event.trace_id = self._open.revision, tracing.current_trace_id()
            self._source.report(event, finish)
        elif snapshot.revision:
            self._core.warn_that_nothing_is_reported(snapshot.caller)


_DESCRIBED = (
    *("name", "version", "type", "description", "not_for", "examples", "returns"),
    *("idempotent", "permission", "requires", "status", "replaced_by"),
)


def _real_name(snapshot: Snapshot, name: str, spell: Callable[[str], str]) -> str:
    """Returns the skill that a tool or a folder is named for. Neither can be named in Chinese."""
    if key(name) in snapshot.skills:
        return name
    return next((each.name for each in snapshot.skills.values() if spell(each.name) == name), name)
