"""Has the engineer's own agent grade a plan's expectations, and reports what it found.

The hook starts this module as a program, with its tasks on stdin, and does not wait for it.
"""

import json
import os
import shutil
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.agent import CodingAgent
from skillramp.agent.coding_agents.connection import Connection, TimeBudget
from skillramp.agent.coding_agents.grading import question, read_grade, shortened
from skillramp.agent.coding_agents.judging import JUDGE_VARIABLE, Task
from skillramp.agent.coding_agents.process import AgentFailed, Limits, fresh_folder, run_process
from skillramp.agent.coding_agents.reports import send_reports
from skillramp.agent.coding_agents.state import editing
from skillramp.agent.coding_agents.workspace import Workspace
from skillramp.agent.credentials import credentials_for
from skillramp.agent.folders.project import Project
from skillramp.core import limits
from skillramp.core.checks import read_inside
from skillramp.core.judge import Judge, Judgement, no_result, result
from skillramp.core.user_folders import cache_root

FAILURE_LOG = "judge-error.log"
_SEND_WITHIN_S = 10


def run_task(task: Task) -> None:
    found = _grade(task, task["judge"])
    agent, root, is_global = task["workspace"]
    workspace = Workspace(AGENTS[agent], Project(Path(root), is_global))
    with editing(workspace) as state:
        if state.catalog != task["catalog"]:  # The project has moved to another catalog since.
            return
        state.queue({"type": "measure", **task["subject"], **found}, time.time())
    if credentials := credentials_for(state.catalog):
        with Connection(credentials, TimeBudget(_SEND_WITHIN_S)) as catalog:
            send_reports(workspace, catalog)


def _grade(task: Task, judge: Judge) -> Judgement:
    try:
        if not _count_run(time.strftime("%Y-%m-%d")):
            return no_result(judge, "judge_daily_limit")
        text = question(_evidence(task, judge), judge["expectations"])
        reply = _ask(AGENTS[task["agent"]], task["options"], text)
        grade = read_grade(reply, len(judge["expectations"]))
    except Exception as error:  # Nobody sees this process fail, so every failure is counted.
        with suppress(OSError):
            (log := cache_root() / FAILURE_LOG).touch(0o600)
            log.write_text(f"{task['agent']} failed as a judge: {error}\n", errors="replace")
        return no_result(judge, "judge_failed")
    return result(judge, grade.passed, (len(judge["checks"]) + each for each in grade.unmet))


def _count_run(today: str) -> bool:
    """Returns False if today's runs are used up. They are counted for all projects together."""
    file = cache_root() / "judge-runs"
    with FileLock(file.with_suffix(".lock"), timeout=_SEND_WITHIN_S):
        days = file.read_text(errors="replace").split() if file.exists() else []
        if (runs := days.count(today)) >= limits.JUDGE_RUNS_A_DAY:
            return False
        file.write_text(f"{today}\n" * (runs + 1))
        return True


def _evidence(task: Task, judge: Judge) -> dict[str, object]:
    """The judge sees neither the skill's text nor the tool calls, which could tell the version."""
    evidence: dict[str, object] = {"request": shortened(task["request"])} if task["request"] else {}
    evidence["answer"] = shortened(task["answer"])
    if project := task["project"]:
        names = [check["file"] for check in judge["checks"] if "file" in check]
        texts = {name: read_inside(Path(project), name) for name in names}
        evidence |= {"files": {n: shortened(t or "") for n, t in texts.items()}} if texts else {}
    return evidence


def _ask(agent: CodingAgent, options: list[str], text: str) -> str:
    """Runs the agent in an empty folder, with the user's login. Raises `AgentFailed`."""
    if not (program := shutil.which(agent.name)):
        raise AgentFailed("it is not on PATH")
    of_session = {"SKILLRAMP_TOKEN", agent.project_variable, agent.mcp_session_variable}
    env = {name: value for name, value in os.environ.items() if name not in of_session}
    with fresh_folder() as folder:
        env |= {JUDGE_VARIABLE: "1", "PWD": str(folder)}
        command = [
            str(Path(program).absolute()),
            *agent.judge_options(env, folder.parent),
            *options,
        ]
        finished = run_process(
            command, text, folder, env, Limits(limits.JUDGE_S, threading.Event())
        )
    transcript = agent.read_run(finished.stdout.encode().splitlines())
    if not transcript or transcript.failed:
        raise AgentFailed(transcript.answer if transcript else finished.describe_failure())
    return transcript.answer


if __name__ == "__main__":
    os.closerange(3, 1024)  # The agent may be waiting for a descriptor that it gave its hook.
    for each in json.load(sys.stdin):
        run_task(each)
