"""Runs evals through the agent, a few at once and within a budget, until the verdict is clear."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import NamedTuple

from skillramp.agent.coding_agents.agent import Transcript
from skillramp.agent.coding_agents.grading import read_grade
from skillramp.agent.coding_agents.process import AgentFailed, LimitExceeded, Limits, fresh_folder
from skillramp.core.skill.agent_skill import AgentSkill
from skillramp.core.skill.archive import write_files
from skillramp.review.evals import grading
from skillramp.review.evals.agents import Agent
from skillramp.review.evals.results import (
    FIRST_RUNS,
    MOST_RUNS,
    NO_PASS,
    Comparison,
    EvalResult,
    Run,
    Score,
    Spending,
    compare_costs,
    passes,
    reach_verdict,
)
from skillramp.review.evals.suite import Eval
from skillramp.rollout.plan import Plan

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

    def compare(self, name: str, comparison: Comparison, versions: Versions, plan: Plan) -> None:
        """Fills in the comparison's runs and its verdict. The plan says what cost it tolerates."""

        def run(indexes: Sequence[int], runs: int) -> list[Score]:
            self._run_round(name, [comparison.evals[index] for index in indexes], runs, versions)
            return [result.score for result in comparison.evals]

        def weigh_cost() -> None:
            cost = compare_costs(comparison.evals, plan)
            if comparison.verdict == "same" and cost and cost.is_too_high and not cost.rose:
                run(range(len(comparison.evals)), MOST_RUNS)
                cost = compare_costs(comparison.evals, plan)
            comparison.cost = cost
            if comparison.verdict == "same" and cost and cost.is_too_high and cost.rose:
                comparison.verdict = "worse"

        try:
            if versions.base == versions.head:
                # The agent gets the same files on both sides, so any difference is chance.
                run(range(len(comparison.evals)), FIRST_RUNS)
                comparison.verdict = "same"
            else:
                comparison.verdict = reach_verdict(len(comparison.evals), run)
                if versions.base and passes(comparison.head):
                    weigh_cost()
        except AgentFailed as error:
            comparison.verdict, comparison.reason = "unknown", str(error)
        if not (comparison.reason or passes(comparison.base + comparison.head)):
            comparison.verdict, comparison.reason = "unknown", NO_PASS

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
        if runs > FIRST_RUNS and planned:
            self.progress(f"{name}: the result is unclear, so {len(planned)} more runs follow")
        limits = Limits(self.timeout_s, threading.Event())
        pool = ThreadPoolExecutor(self.jobs)
        futures: dict[Future[Run], tuple[EvalResult, str]] = {}
        try:
            for result, side in planned:
                skills = getattr(versions, side)
                futures[pool.submit(self._run_with_retry, result.task, skills, limits)] = (
                    result,
                    side,
                )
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
        with fresh_folder() as folder:
            write_files(folder, task.files)
            for skill in skills:
                target = folder / self.agent.skills_folder / skill.name
                write_files(target, skill.files, skill.executable)
            transcript = self.agent.run(task.prompt, folder, limits)
            used = transcript.used(skills[0].name) if skills else False
            failure = grading.wrong_use(task, used if skills else None)
            failure = failure or grading.failed_check(task, transcript.answer, folder)
            needs_judge = task.expectations and not failure
            question = grading.judge_prompt(task, transcript, folder) if needs_judge else None
        judging = Spending()
        if question:
            # The run's folder is gone by now, so the judge cannot look up the version.
            with fresh_folder() as folder:
                reply = self.judge.run(self.agent.without_keys(question), folder, limits)
            grade = read_grade(self.judge.without_keys(reply.answer), len(task.expectations))
            failure = None if grade.passed else f"the judge: {grade.why}"
            judging = Spending(reply.tokens, reply.cost_usd)
        text = _shortened(self.agent.without_keys(_as_text(transcript)))
        return Run(failure, text, used, Spending(transcript.tokens, transcript.cost_usd), judging)


def _as_text(transcript: Transcript) -> str:
    actions = (f"> {action}" for action in transcript.actions or ())
    return "\n".join([*actions, transcript.answer.strip() or "(no answer)"])


def _shortened(text: str) -> str:
    half = _TRANSCRIPT_CHARS // 2
    return text if len(text) <= _TRANSCRIPT_CHARS else f"{text[:half]}\n[…]\n{text[-half:]}"
