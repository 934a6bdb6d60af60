"""Checks in with the catalog: fetches the session's versions, and reports what was used."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import msgspec

from skillramp.agent.coding_agents.probe import TimeBudget
from skillramp.agent.coding_agents.state import editing, is_reporting_on, state_folder
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.agent.credentials import Credentials
from skillramp.agent.folders import follow
from skillramp.agent.http import Api, Unreachable, WrongToken
from skillramp.agent.spool import Spool
from skillramp.core import limits
from skillramp.core.errors import InvalidFile, SkillrampError
from skillramp.core.protocol.coding_agents import (
    CheckIn,
    CheckInResult,
    FolderContents,
    HeldSkill,
    Recorded,
)
from skillramp.core.protocol.events import Event, new_event_id

if TYPE_CHECKING:
    from skillramp.core.skill.agent_skill import AgentSkill

T = TypeVar("T")


class TimedCatalog:
    """A connection that gives up in time. After one request has failed, it makes no other."""

    def __init__(self, credentials: Credentials, budget: TimeBudget) -> None:
        self.credentials, self.budget = credentials, budget
        # The socket's timeout is a little longer, so that the budget ends a request that hangs.
        self.api = Api(*credentials, timeout=max(limits.HOOK_WAIT_S, budget.left) + 0.1)
        self.failure: Exception | None = None

    def attempt(self, work: Callable[[], T]) -> T | None:
        """Returns what `work` returns, or None if the catalog failed."""
        if self.failure is None:
            try:
                return self.budget.run(work)
            except (SkillrampError, TimeoutError) as error:
                self.failure = error
        return None

    def check_in(self, request: CheckIn) -> CheckInResult | None:
        return self.attempt(
            lambda: self.api.call("POST", "check-in", send=request, expect=CheckInResult)
        )

    def advice(self) -> list[str]:
        """Returns one line on why skills may be missing or out of date, or none."""
        log_in = f"run `skillramp login {self.api.url}`"
        is_refused = isinstance(self.failure, WrongToken)
        if not self.credentials.token and (is_refused or self.failure is None):
            return [f"you have no token, so your team's skills may be missing: {log_in}."]
        if is_refused:
            return [f"the catalog refused your token, so skills stay as they are: {log_in}."]
        return [f"skills stay as they are for now: {self.failure}."] if self.failure else []

    def direct_url(self) -> str:
        """Returns the catalog's address if a plain socket reaches it as httpx would, or else ""."""
        url = urlsplit(self.credentials.url)
        proxied = getproxies().keys() & {url.scheme, "all"} and not proxy_bypass(url.netloc)
        return "" if proxied or url.username else self.credentials.url

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.api.close()


def refresh(
    workspace: Workspace, catalog: TimedCatalog, download_s: float = limits.HOOK_DOWNLOAD_S
) -> list[str]:
    """Updates the followed folders, and returns the notices for the user.

    What cannot be fetched stays as it is, until the next prompt.
    """
    project, skills_dir, messages = workspace.project, workspace.skills_dir, follow.Messages()
    with editing(workspace) as state:
        try:
            state.survey(workspace)
        except InvalidFile as error:
            return [f"skills stay as they are until you fix {error}"]
        messages.for_user += follow.remove_unfollowed(project, skills_dir, state.follow)
        session = state.shared_session if state.has_live_session(time.time()) else None
        request = CheckIn(
            follow=list(state.follow.values()),
            session=session,
            revision=state.revision if session else None,
            held={each["name"]: each["version"] for each in state.held.values()},
        )
        state.check_in, state.direct_url = msgspec.to_builtins(request), catalog.direct_url()

    result, skills = catalog.check_in(request), []
    if state.follow and not project.may_write(skills_dir):
        link = workspace.agent.skills_dir
        messages.for_user.append(f"nothing is followed, because {link} leads out of this project.")
    elif result:
        skills = [
            follow.Followed(name, skills_dir / folder, request.held.get(name), standing)
            for folder, name in state.follow.items()
            # Without a token, a skill that is not shown may only be hidden from visitors.
            if (standing := result.skills.get(name)) or catalog.credentials.token
        ]
        messages.for_user += _download(skills, catalog, TimeBudget(download_s))

    with editing(workspace) as state:
        if result and session in (None, state.shared_session):
            for skill in skills:
                follow.place(project, skill, messages)
            state.changes |= {f: (time.time(), text) for f, text in messages.for_model.items()}
            state.survey(workspace)
            for held in state.held.values():
                if not held["followed"] and (standing := result.skills.get(held["name"])):
                    name, version = held["name"], held["version"]
                    messages.for_user += follow.about_locked(project, name, version, standing)
            state.may_report, state.has_unsent = result.may_report, True
            state.revision = result.revision if session else state.revision
            request.revision = result.revision
            request.known = None if catalog.failure else result.fingerprint
            state.check_in = msgspec.to_builtins(request)
        state.quiet_until = time.time() + limits.HOOK_QUIET_S if catalog.budget.left <= 0 else 0
    return catalog.advice() + messages.for_user


def _download(
    skills: list[follow.Followed], catalog: TimedCatalog, budget: TimeBudget
) -> Iterator[str]:
    """Gives each skill the release that its folder needs, and yields a notice for a bad one."""

    def fetch(name: str, version: str, digest: str) -> "AgentSkill":
        # This takes longer to import than the rest of a start with nothing new.
        from skillramp.agent.folders.releases import download

        return download(catalog.api, name, version, digest).skill

    for each in skills:
        new = each.standing
        if new and new.version and new.digest and follow.needs_release(each.path, new.digest):
            try:
                each.skill = budget.run(partial(fetch, new.name, new.version, new.digest))
            except (Unreachable, TimeoutError) as error:
                catalog.failure = error
                return
            except SkillrampError as error:
                yield f"{each.name} stays as it is, because {error}."


def send_reports(workspace: Workspace, catalog: TimedCatalog) -> None:
    """Sends the waiting events, and the list of the skills that the folder holds.

    What the catalog does not take now is sent at the end of a later turn, or the next start.
    """
    if not (is_reporting_on() and catalog.credentials.token):
        return
    # The events stay with the folder and not with the token, so a new login still sends them.
    spool = Spool(state_folder(workspace) / "events", catalog.api)
    with editing(workspace) as state:
        for event in state.events:
            spool.add(msgspec.convert({"id": new_event_id()} | event, Event))
        spool.save()
        state.events, used = [], list(state.newly_used)
    skills = [
        HeldSkill(e["name"], e["version"], e["followed"], e["edited"], used=e["name"] in used)
        for e in state.held.values()
    ]

    def send() -> bool:
        # The list goes first: if the catalog refuses it, the spool must not drop the events too.
        contents = FolderContents(state.id, skills)
        catalog.api.call("POST", "installations", send=contents, expect=Recorded)
        return spool.send()

    is_sent = catalog.attempt(send)
    with editing(workspace) as state:
        if is_sent:
            state.newly_used = [name for name in state.newly_used if name not in used]
            state.has_unsent = bool(state.events or state.newly_used)
        elif catalog.budget.left <= 0:
            state.quiet_until = time.time() + limits.HOOK_QUIET_S
