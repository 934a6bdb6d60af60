"""Runs evals through the agent, a few at once and within a budget, until the verdict is clear."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from skillramp.agent.coding_agents.agent import Transcript
from skillramp.core.skill.agent_skill import AgentSkill
from skillramp.core.skill.archive import write_files
from skillramp.review.evals import grading
from skillramp.review.evals.agents import Agent
from skillramp.review.evals.process import AgentFailed, LimitExceeded, Limits
from skillramp.review.evals.results import (
    FIRST_RUNS,
    Comparison,
    EvalResult,
    Run,
    Score,
    passes,
    reach_verdict,
)
from skillramp.review.evals.suite import Eval

_TRANSCRIPT_CHARS = 4000


class Versions(NamedTuple):
    """The folders to install for each side: the skill itself, and then the skills it calls."""

    base: list[AgentSkill]
    head: list[AgentSkill]


@dataclass
class Runner:
    agent: Agent
    judge: Agent
    runs_left: int
    jobs: int
    timeout_s: float
    progress: Callable[[str], None]
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def compare(self, name: str, comparison: Comparison, versions: Versions) -> None:
        """Fills in the comparison's runs and its verdict."""

        def run(indexes: Sequence[int], runs: int) -> list[Score]:
            self._run_round(name, [comparison.evals[index] for index in indexes], runs, versions)
            return [result.score for result in comparison.evals]

        try:
            if versions.base == versions.head:
                # The agent gets the same files on both sides, so any difference is chance.
                run(range(len(comparison.evals)), FIRST_RUNS)
                comparison.verdict = "same"
            else:
                comparison.verdict = reach_verdict(len(comparison.evals), run)
        except AgentFailed as error:
            comparison.reason = str(error)

    def _run_round(
        self, name: str, results: list[EvalResult], runs: int, versions: Versions
    ) -> None:
        # The sides alternate, so that a model's slow hour affects both alike.
        planned = [
            (result, side)
            for number in range(runs)
            for result in results
            for side in ("base", "head")
            if number >= len(result.head)
        ]
        if not self._spend(len(planned)):
            raise AgentFailed(
                f"a verdict needs {len(planned)} more runs, and --max-runs leaves {self.runs_left}"
            )
        if runs > FIRST_RUNS:
            self.progress(f"{name}: the change passed fewer runs, so {len(planned)} more follow")
        limits = Limits(self.timeout_s, threading.Event())
        pool = ThreadPoolExecutor(self.jobs)
        futures = {
            pool.submit(self._run_with_retry, result.task, getattr(versions, side), limits): (
                (result, side)
            )
            for result, side in planned
        }
        try:
            for done, future in enumerate(as_completed(futures), 1):
                result, side = futures[future]
                getattr(result, side).append(run := future.result())
                outcome = "passed" if passes([run]) else "failed"
                self.progress(f"[{done}/{len(planned)}] {name} {result.task.id}, {side}: {outcome}")
        finally:
            limits.cancelled.set()
            pool.shutdown(cancel_futures=True)
            self.runs_left += sum(future.cancelled() for future in futures)

    def _spend(self, runs: int) -> bool:
        with self._lock:
            if enough := runs <= self.runs_left:
                self.runs_left -= runs
            return enough

    def _run_with_retry(self, task: Eval, skills: list[AgentSkill], limits: Limits) -> Run:
        try:
            return self._run(task, skills, limits)
        except AgentFailed as error:
            if isinstance(error, LimitExceeded) or not self._spend(1):
                raise
            return self._run(task, skills, limits)

    def _run(self, task: Eval, skills: list[AgentSkill], limits: Limits) -> Run:
        with _fresh_folder() as folder:
            write_files(folder, task.files)
            for skill in skills:
                target = folder / self.agent.skills_folder / skill.name
                write_files(target, skill.files, skill.executable)
            transcript = self.agent.run(task.prompt, folder, limits)
            used = transcript.used(skills[0].name) if skills else False
            failure = grading.failed_check(task, transcript.answer, folder)
            needs_judge = task.expectations and not failure
            question = grading.judge_prompt(task, transcript, folder) if needs_judge else None
        if task.should_trigger is not None and bool(used) != task.should_trigger:
            failure = f"the agent {'used' if used else 'did not use'} the skill"
        if question:
            # The run's folder is gone by now, so the judge cannot look up the version.
            with _fresh_folder() as folder:
                grade = self.judge.run(self.agent.without_keys(question), folder, limits)
            failure = grading.read_grade(grade.answer)
            transcript = _with_costs_of(grade, transcript)
        text = self.agent.without_keys(_as_text(transcript))
        return Run(failure, _shortened(text), used, transcript.tokens, transcript.cost_usd)


@contextmanager
def _fresh_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="skillramp-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch).resolve() / "work"
        folder.mkdir()
        yield folder


def _with_costs_of(grade: Transcript, transcript: Transcript) -> Transcript:
    return transcript._replace(
        tokens=(transcript.tokens or 0) + (grade.tokens or 0) or None,
        cost_usd=(transcript.cost_usd or 0) + (grade.cost_usd or 0) or None,
    )


def _as_text(transcript: Transcript) -> str:
    actions = (f"> {action}" for action in transcript.actions or ())
    return "\n".join([*actions, transcript.answer.strip() or "(no answer)"])


def _shortened(text: str) -> str:
    half = _TRANSCRIPT_CHARS // 2
    return text if len(text) <= _TRANSCRIPT_CHARS else f"{text[:half]}\n[…]\n{text[-half:]}"
