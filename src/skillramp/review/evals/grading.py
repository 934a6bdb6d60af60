"""Tests one run of an eval with its checks, and gathers what its judge is shown."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from skillramp.agent.coding_agents import AGENTS
from skillramp.agent.coding_agents.agent import Transcript
from skillramp.agent.coding_agents.grading import question, shortened
from skillramp.agent.coding_agents.process import LimitExceeded
from skillramp.core.checks import first_failure, read_inside, tests_the_text
from skillramp.core.patterns import TooSlow
from skillramp.core.skill.worktree import walk
from skillramp.review.evals.suite import Eval

_AGENTS_FOLDERS = tuple(f"{Path(agent.skills_dir).parent}/" for agent in AGENTS.values())
_JUDGED_FILES = 10


def failed_check(task: Eval, answer: str, folder: Path) -> str | None:
    """Returns why the first failing check fails, or None if they all pass."""
    try:
        failure = first_failure(task.checks, answer, folder)
    except TooSlow as error:
        raise LimitExceeded(str(error)) from None
    return failure.why if failure else None


def wrong_use(task: Eval, used: bool | None) -> str | None:
    """Returns why the run fails, if the eval says whether the agent should use the skill."""
    # An agent that does not tell is left to the eval's other tests, if it has any.
    if task.should_trigger in (None, bool(used)) or (
        used is None and (task.checks or task.expectations)
    ):
        return None
    return f"the agent {'used' if used else 'did not use'} the skill"


def can_fail(task: Eval) -> bool:
    """Returns whether some run could fail the eval."""
    needs_a_file = any("file" in check and check["file"] not in task.files for check in task.checks)
    has_other_test = bool(task.expectations) or task.should_trigger is not None
    return has_other_test or needs_a_file or any(map(tests_the_text, task.checks))


def judge_prompt(task: Eval, transcript: Transcript, folder: Path) -> str:
    """Returns the question for the judge, which names neither the version nor its side."""
    evidence = {
        "request": task.prompt,
        "files_given": dict(islice(_given(task.files), _JUDGED_FILES)),
        "tool_calls": [action[:500] for action in (transcript.actions or ())[:100]],
        "answer": shortened(transcript.answer),
        "files_written": dict(islice(_written(task.files, folder), _JUDGED_FILES)),
    }
    return question(evidence, task.expectations)


def _given(files: Mapping[str, bytes]) -> Iterator[tuple[str, str]]:
    for raw, path in {raw: path for path, raw in files.items()}.items():
        yield path, shortened(raw.decode(errors="replace"))


def _written(given: Mapping[str, bytes], folder: Path) -> Iterator[tuple[str, str]]:
    for path in walk(folder):
        text = None if path.startswith(_AGENTS_FOLDERS) else read_inside(folder, path)
        if text is not None and (path not in given or text != given[path].decode(errors="replace")):
            yield path.encode(errors="replace").decode(), shortened(text)
