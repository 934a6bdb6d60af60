"""Judges the answer of a turn that used a skill, as that skill's plan asks.

The checks run in the hook. The expectations go to `model_judge`, in a process that the hook does
not wait for.
"""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from skillramp.agent.coding_agents.agent import CodingAgent, HookEvent
from skillramp.agent.coding_agents.state import (
    AgentSession,
    HookState,
    Subject,
    editing,
    state_folder,
)
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.core.user_folders import config_root

if TYPE_CHECKING:
    from skillramp.core.judge import Judge

# It is set for a judge's run, whose hooks must do nothing.
JUDGE_VARIABLE = "SKILLRAMP_JUDGING"


class Task(TypedDict):
    """An answer for a model to grade."""

    agent: str  # the one that answered, and that judges
    options: list[str]  # choose the model that answered
    workspace: tuple[str, str, bool]  # its agent, its project's root, and whether that is the home
    catalog: str
    subject: Subject
    judge: "Judge"
    request: str | None
    answer: str
    project: str | None


class Due(NamedTuple):
    subject: Subject
    judge: "Judge"
    is_sampled: bool


def consent_file(agent: CodingAgent) -> Path:
    """It exists if the user lets this agent judge. It is theirs, so a clone cannot bring it."""
    return config_root() / "judges" / agent.name


def set_consent(agent: CodingAgent, is_given: bool) -> None:
    file = consent_file(agent)
    if is_given:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        file.touch()
    else:
        file.unlink(missing_ok=True)


def take_due(state: HookState, session: AgentSession, session_id: str) -> list[Due]:
    """Returns the judges of the skills that this turn used. A session is sampled once for each."""
    due = []
    for folder, use in session.pop("unjudged", {}).items():
        if judge := state.judge_of(use["subject"]["skill"]):
            from skillramp.core.judge import is_in_sample

            sampled = session.setdefault("sampled", [])
            is_sampled = folder not in sampled and is_in_sample(judge, session_id)
            sampled += [folder] * is_sampled
            due.append(Due(use["subject"], judge, is_sampled))
    return due


def judge_answer(
    workspace: Workspace,
    agent: CodingAgent,
    event: HookEvent,
    due: list[Due],
    request: str | None,
    now: float,
) -> list[Task]:
    """Queues the checks' results, and returns what is left for a model. It locks the folder."""
    from skillramp.core.judge import no_result, run_checks

    answer, project = agent.answer(event), _project(workspace, event)
    results, for_a_model = [], []
    for subject, judge, is_sampled in due:
        if answer is None and (is_sampled or any("file" not in each for each in judge["checks"])):
            results.append((subject, no_result(judge, "judge_no_answer")))
            continue
        if checked := run_checks(judge, answer or "", project):
            results.append((subject, checked))
        if not is_sampled or (checked and checked.get("failed")):  # no grade could undo a failure
            continue
        if not consent_file(agent).exists():
            results.append((subject, no_result(judge, "judge_not_allowed")))
        elif (options := agent.same_model(event)) is None:
            results.append((subject, no_result(judge, "judge_no_model")))
        else:
            for_a_model.append((subject, judge, options))
    with editing(workspace) as state:
        for subject, result in results:
            state.queue({"type": "measure", **subject, **result}, now)
    return [
        Task(
            agent=agent.name,
            options=options,
            workspace=(
                workspace.agent.name,
                str(workspace.project.root),
                workspace.project.is_global,
            ),
            catalog=state.catalog,
            subject=subject,
            judge=judge,
            request=request,
            answer=answer or "",
            project=str(project) if project else None,
        )
        for subject, judge, options in for_a_model
    ]


def start_model_judge(workspace: Workspace, tasks: list[Task]) -> None:
    """The process gets none of the hook's streams, since the agent waits until those close."""
    file = state_folder(workspace) / f"tasks-{os.getpid()}"
    with os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), "w") as given:
        file.unlink()  # so that no answer is left on disk
        json.dump(tasks, given)
        given.seek(0)
        streams = [
            (os.POSIX_SPAWN_DUP2, given.fileno(), 0),
            *((os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_WRONLY, 0) for number in (1, 2)),
        ]
        # With -P, a project's own files cannot stand in for a module.
        command = [sys.executable, "-P", "-m", f"{__package__}.model_judge"]
        os.posix_spawn(sys.executable, command, os.environ, file_actions=streams, setsid=True)


def _project(workspace: Workspace, event: HookEvent) -> Path | None:
    """Returns the folder in which checks may read, which is never the user's whole home."""
    if not workspace.project.is_global:
        return workspace.project.root
    place = next((Path(each).resolve() for each in event.places if each and "\0" not in each), None)
    return None if place is None or Path.home().resolve().is_relative_to(place) else place
