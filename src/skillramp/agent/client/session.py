"""`Session`: routing, calls and feedback for one conversation."""

import contextvars
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from skillramp.agent.client import events, tool_definitions
from skillramp.agent.client.core import ClientCore
from skillramp.agent.client.session_revisions import SessionState
from skillramp.agent.client.tool_definitions import Card
from skillramp.agent.http import Unreachable
from skillramp.agent.runtime.calling_session import (
    BrokenRelease,
    CallingSession,
    CallRecord,
    PendingCall,
    Resolved,
)
from skillramp.agent.runtime.host_error import HostError
from skillramp.agent.spool import Finish
from skillramp.core.assign import Assignment, assign
from skillramp.core.errors import InvalidFile, NotFound, SkillrampError
from skillramp.core.formats.documents import nearest
from skillramp.core.protocol.events import Event, FeedbackEvent, Offered, RouteEvent, new_event_id
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import for_tools, key
from skillramp.core.skill.result import Result
from skillramp.core.snapshot import SkillState, Snapshot


class Session:
    """One conversation, which keeps its versions of the skills. `Client.session` returns it."""

    def __init__(self, core: ClientCore, state: SessionState, grants: Collection[str]) -> None:
        self._core, self._source, self._state = core, core.source, state
        self._scope = CallingSession(
            self._resolve, self._report_call, state.id, grants, state.memory
        )

    @property
    def id(self) -> str:
        return self._state.id

    @property
    def revision(self) -> str:
        """The catalog's revision when the session began. It resumes one without a request."""
        self._view()
        return self._state.revision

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
            chosen = assign(snapshot.skills[name], snapshot.caller, self.id, number)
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
        cards = [_card(match.listing, match.score) for match in search(exclude=exclude | broken)]
        event = RouteEvent(
            id=new_event_id(),
            session=self.id,
            offered=[Offered(card.name, card.version, card.score) for card in cards[:50]],
            unavailable=bool(broken and not cards and search(exclude=exclude)),
        )
        payloads = snapshot.capture == "payloads"
        self._report(
            event, events.add_request(event, request, self._state.memory) if payloads else None
        )
        return cards

    def call(
        self,
        name: str,
        params: Mapping[str, Any] | str | None = None,
        *,
        idempotency_key: str | None = None,
        version: str | None = None,
    ) -> Result:
        """Runs a skill. It never raises for anything that a skill or a model did."""
        call = PendingCall(self._scope, None if idempotency_key is None else str(idempotency_key))
        call.forced = version is not None
        name, shadows = str(name)[:200], self._core.shadows
        with events.CallDrafts(self._source, self._state) as call.draft:
            if name in shadows.called or call.forced:
                return self._core.runtime.call(call, name, params, version)
            with shadows.first_call(call, name):
                return self._core.runtime.call(call, name, params)

    async def acall(
        self,
        name: str,
        params: Mapping[str, Any] | str | None = None,
        *,
        idempotency_key: str | None = None,
        version: str | None = None,
    ) -> Result:
        """Runs `call` without blocking the event loop. Cancelling it does not stop the skill."""
        import asyncio

        work = partial(self.call, name, params, idempotency_key=idempotency_key, version=version)
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        return await loop.run_in_executor(self._core.executor(), context.run, work)

    def feedback(self, name: str, good: bool) -> None:
        """Reports a thumbs-up or down for this session's version. An unknown name is ignored."""
        state, chosen = self._assign(name)
        if state and chosen and chosen.version:
            # After a rollback, the user still means the version that answered.
            version = self._state.memory.answered.get(key(name), chosen.version)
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
            "parameters": tool_definitions.input_schema(skill, self._state.memory.recall(skill))
        }

    def prompt(self, cards: Iterable[Card]) -> str:
        """Returns a compact list of these skills, for a system prompt."""
        return tool_definitions.prompt(cards)

    def tools(
        self, cards: Iterable[Card], format: Literal["openai", "responses", "anthropic"] = "openai"
    ) -> list[Any]:
        """Returns tool definitions. A skill that cannot be loaded now is left out."""
        if format not in ("openai", "responses", "anthropic"):
            raise ValueError(f"format must be openai, responses or anthropic, not {format!r}")
        definitions = []
        for card in cards:
            try:
                skill = self._resolve(card.name, None).skill
            except SkillrampError:
                continue
            schema = tool_definitions.input_schema(skill, self._state.memory.recall(skill))
            definitions.append(tool_definitions.definition(card, schema, format))
        return definitions

    def answer(self, tool_call: Any) -> Any:
        """Runs a model's tool call, and returns the message to append, in that API's form."""
        call = tool_definitions.parse_tool_call(tool_call)
        name = call.name
        if key(name) not in (skills := self._source.snapshot.skills):
            names = (state.name for state in skills.values())
            name = next((each for each in names if for_tools(each) == name), name)
        return tool_definitions.reply(call, self._for_model(self.call(name, call.arguments)))

    def _cards(self, domains: Collection[str]) -> list[Card]:
        """Returns a card for every skill of these domains that this session gets."""
        wanted = {domain.casefold() for domain in domains}
        assigned = map(self._assign, self._source.snapshot.skills if wanted else ())
        listings = (s.listing(a.version) for s, a in assigned if s and a and a.version)
        return [_card(each, 0) for each in listings if each.domain.casefold() in wanted]

    def _for_model(self, result: Result) -> dict[str, Any]:
        """Returns the result as a model may see it, with sensitive values hidden."""
        return tool_definitions.envelope(result) | {"data": self._state.memory.hide(result.data)}

    def _view(self) -> tuple[Snapshot, int]:
        self._core.background.start()
        return self._core.sessions.view(self._state)

    def _assign(self, name: str) -> tuple[SkillState | None, Assignment | None]:
        snapshot, number = self._view()
        state = snapshot.skills.get(key(name))
        return state, assign(state, snapshot.caller, self._state.id, number) if state else None

    def _resolve(self, name: str, version: str | None) -> Resolved:
        state, chosen = self._assign(name)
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
        return Resolved(skill, digest, self._state.id if chosen.trial else None)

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
        result, memory = record.result, self._state.memory
        if result.error_code and self._core.runtime.pool.closed:
            return  # The host's exit may have ended the call, which says nothing of the release.
        if result.skill and result.version and not record.forced:
            memory.answered[key(result.skill)] = result.version
            self._core.shadows.submit(record, self._scope, self._report)
        payloads = self._source.snapshot.capture == "payloads"
        self._report(events.call_event(record, self.id, memory, payloads))

    def _report(self, event: Event, finish: Finish | None = None) -> None:
        snapshot = self._source.snapshot
        if snapshot.caller.role == "agent":
            event.revision = self._state.revision
            self._source.report(event, finish)
        elif snapshot.revision:
            self._core.warn_that_nothing_is_reported(snapshot.caller)


_DESCRIBED = (
    *("name", "version", "type", "description", "not_for", "examples", "returns"),
    *("idempotent", "permission", "requires", "status", "replaced_by"),
)


def _card(listing: Listing, score: float) -> Card:
    about = listing.description, listing.not_for, listing.domain, listing.replaced_by
    return Card(listing.name, listing.version, score, *about)
