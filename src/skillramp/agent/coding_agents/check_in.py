"""Checks in with the catalog: fetches the session's versions, and reports what was used."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Self, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import msgspec

from skillramp.agent.coding_agents.probe import TimeBudget
from skillramp.agent.coding_agents.state import editing, is_reporting_on, state_folder
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.agent.credentials import Credentials
from skillramp.agent.folders import follow
from skillramp.agent.folders.folder import Folder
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
    SkillStanding,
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

    def download(
        self, standing: SkillStanding, folder: Folder, budget: TimeBudget
    ) -> "AgentSkill | None":
        """Returns the release that a folder needs, or None if it needs none or it did not come."""
        name, version, digest = standing.name, standing.version, standing.digest
        if version and digest and not self.failure and follow.needs_release(folder, digest):
            # This takes longer to import than the rest of a start with nothing new.
            from skillramp.agent.folders.releases import download

            try:
                return budget.run(lambda: download(self.api, name, version, digest)).skill
            except (Unreachable, TimeoutError) as error:
                self.failure = error
        return None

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
    project, skills_dir = workspace.project, workspace.skills_dir
    with editing(workspace) as state:
        try:
            state.survey(workspace)
        except InvalidFile as error:
            return [f"skills stay as they are until you fix {error}"]
        notices = list(follow.remove_unfollowed(project, skills_dir, state.follow))
        session = state.shared_session if state.has_live_session(time.time()) else None
        request = CheckIn(
            follow=list(state.follow.values()),
            session=session,
            revision=state.revision if session else None,
            held={each["name"]: each["version"] for each in state.held.values()},
        )
        state.check_in, state.direct_url = msgspec.to_builtins(request), catalog.direct_url()

    result, budget = catalog.check_in(request), TimeBudget(download_s)
    arrived: dict[str, AgentSkill | None] = {}  # by folder name
    if state.follow and not project.may_write(skills_dir):
        link = workspace.agent.skills_dir
        notices.append(f"nothing is followed, because {link} leads out of this project.")
    elif result:
        for folder, name in state.follow.items():
            standing, place = result.skills.get(name), Folder(skills_dir / folder)
            if standing is None and not catalog.credentials.token:
                continue  # it may only be hidden from visitors
            arrived[folder] = None
            try:
                arrived[folder] = catalog.download(standing, place, budget) if standing else None
            except SkillrampError as error:
                notices.append(f"{name} stays as it is, because {error}.")

    with editing(workspace) as latest:
        if result and session in (None, latest.shared_session):
            for folder, skill in arrived.items():
                name = state.follow[folder]
                held, standing = request.held.get(name), result.skills.get(name)
                place = Folder(skills_dir / folder)
                for_user, for_model = follow.place(project, place, name, held, standing, skill)
                notices.append(for_user)
                if for_model:
                    latest.changes[folder] = time.time(), for_model
            latest.survey(workspace)
            notices += (
                follow.about_locked(project, e["name"], e["version"], result.skills.get(e["name"]))
                for e in latest.held.values()
                if not e["followed"]
            )
            latest.may_report, latest.has_unsent = result.may_report, True
            latest.revision = result.revision if session else latest.revision
            request.revision = result.revision
            request.known = None if catalog.failure else result.fingerprint
            latest.check_in = msgspec.to_builtins(request)
        latest.quiet_until = time.time() + limits.HOOK_QUIET_S if catalog.budget.left <= 0 else 0
    return catalog.advice() + list(filter(None, notices))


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
