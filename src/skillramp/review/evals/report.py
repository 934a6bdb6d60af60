"""Formats the results of evals as text, JSON or Markdown."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from statistics import fmean
from typing import Any

from skillramp.review.evals.results import (
    Comparison,
    Cost,
    EvalReport,
    EvalResult,
    Run,
    SkillResult,
    passes,
)
from skillramp.review.finding import Section
from skillramp.review.output import escape_markdown, markdown_table, one_line

_HEADERS = ("Eval", "Base", "Change", "Used the skill")
_TRANSCRIPTS_A_SKILL = 3
# GitHub drops a job summary over 1 MiB.
_MAX_TRANSCRIPT_BYTES = 300_000


def as_json(report: EvalReport) -> dict[str, Any]:
    return {
        "passed": report.exit_code == 0,
        "skills": [_skill_json(skill) for skill in report.skills],
        "without_evals": report.without_evals,
    }


def as_text(report: EvalReport) -> str:
    lines = []
    for skill in report.skills:
        lines.append(one_line(_headline(skill)))
        lines += (_quoted(each.reason) for each in skill.comparisons if each.reason)
        for result in _results(skill):
            name, base, head, used = _row(result)
            known = "" if used == "-" else f", used the skill {used}"
            lines.append(one_line(f"  {name}: base {base}, change {head}{known}"))
        for result, run in _failures(skill):
            lines += [one_line(f"  A failing run of {result.task.id}: {run.failure}")]
            lines += [_quoted(run.transcript)]
    return "\n".join([*lines, one_line(_summary(report))])


def as_markdown(report: EvalReport) -> str:
    outcome = ("passed", "failed", "gave no verdict")[report.exit_code]
    parts = [f"## Skill evals {outcome}", escape_markdown(_summary(report))]
    room = _MAX_TRANSCRIPT_BYTES
    for skill in report.skills:
        title, rows = escape_markdown(_headline(skill)), tuple(map(_row, _results(skill)))
        parts.append(
            "\n".join(markdown_table(Section(title, _HEADERS, rows))) if rows else f"### {title}"
        )
        parts += (escape_markdown(each.reason) for each in skill.comparisons if each.reason)
        for result, run in _failures(skill):
            parts.append(escape_markdown(f"A failing run of {result.task.id}: {run.failure}"))
            if (room := room - len(run.transcript.encode(errors="replace"))) > 0:
                longest = max(map(len, re.findall("`+", run.transcript)), default=0)
                fence = "`" * max(3, longest + 1)
                parts.append(f"{fence}text\n{_quoted(run.transcript, '| ')}\n{fence}")
    return "\n\n".join(parts)


def _skill_json(skill: SkillResult) -> dict[str, Any]:
    evals = skill.evals or Comparison([])
    found = {
        "name": skill.name,
        "verdict": skill.verdict,
        "reason": next((each.reason for each in skill.comparisons if each.reason), None),
        "base": _totals(evals.base),
        "head": _totals(evals.head),
        "cost": asdict(evals.cost) if evals.cost else None,
        "evals": [_eval_json(result) for result in evals.evals],
    }
    return found | (
        {"triggers": [*map(_eval_json, skill.triggers.evals)]} if skill.triggers else {}
    )


def _eval_json(result: EvalResult) -> dict[str, Any]:
    failed = next((run for run in result.head if run.failure), None)
    return {
        "id": result.task.id,
        "prompt": result.task.prompt,
        "added": result.is_added,
        "base": _totals(result.base),
        "head": _totals(result.head),
        "used_skill": {"base": _used(result.base), "head": _used(result.head)},
        **_spending(result.base + result.head),
        "per_run": {"base": _per_run(result.base), "head": _per_run(result.head)},
        "failure": failed.failure if failed else None,
        "transcript": failed.transcript if failed else None,
    }


def _totals(runs: list[Run]) -> dict[str, int]:
    return {"runs": len(runs), "passed": passes(runs)}


def _used(runs: list[Run]) -> int | None:
    known = [run.used_skill for run in runs if run.used_skill is not None]
    return sum(known) if known else None


def _spending(runs: list[Run]) -> dict[str, Any]:
    """Returns the totals of the agent and the judge together."""
    spent = [each for run in runs for each in (run.agent, run.judge)]
    tokens = [each.tokens for each in spent if each.tokens is not None]
    costs = [each.cost_usd for each in spent if each.cost_usd is not None]
    return {
        "tokens": sum(tokens) if tokens else None,
        "cost_usd": round(sum(costs), 6) if costs else None,
    }


def _per_run(runs: list[Run]) -> dict[str, float]:
    """Returns the agent's mean cost and tokens, as far as it tells them."""
    told = {name: [getattr(run.agent, name) for run in runs] for name in ("cost_usd", "tokens")}
    return {name: round(fmean(each), 6) for name, each in told.items() if each and None not in each}


def _amount(measure: str, value: float) -> str:
    return f"${value:.4f}" if measure == "cost_usd" else f"{value:,.0f} tokens"


def _results(skill: SkillResult) -> list[EvalResult]:
    return [
        result for each in skill.comparisons for result in each.evals if result.base or result.head
    ]


def _failures(skill: SkillResult) -> Iterator[tuple[EvalResult, Run]]:
    """Yields a failing run of the change for the few evals that lost the most."""
    failing = (result for result in _results(skill) if passes(result.head) < len(result.head))
    ranked = sorted(failing, key=lambda result: passes(result.head) - passes(result.base))
    for result in ranked[:_TRANSCRIPTS_A_SKILL]:
        yield result, next(run for run in result.head if run.failure)


def _headline(skill: SkillResult) -> str:
    if skill.head_version is None:
        return f"{skill.name}: unknown"
    against = f"against {skill.base_version or 'no skill'}"
    rates = "".join(
        f"; {label} passed {_rate(each.head)}, and {_rate(each.base)} on the base"
        for label, each in (("evals", skill.evals), ("triggers", skill.triggers))
        if each and each.head
    )
    risen = [each.cost for each in skill.comparisons if each.cost and each.cost.rose]
    rates += f"; {_rise(risen[0])}" if risen else ""
    return f"{skill.name} {skill.head_version}, {against}: {skill.verdict}{rates}"


def _rise(cost: Cost) -> str:
    head, base = (_amount(cost.measure, each) for each in (cost.head, cost.base))
    times = f"{cost.head / cost.base:.1f} times as much" if cost.base else "more"
    return f"the cost rose, as a run costs {times}: {head}, against {base} on the base"


def _row(result: EvalResult) -> tuple[str, ...]:
    used = _used(result.head)
    prompt = " ".join(result.task.prompt.split())
    return (
        f'{result.task.id}{" (new)" * result.is_added} "{prompt:.50}{"…" * (len(prompt) > 50)}"',
        _side(result.base),
        _side(result.head),
        "-" if used is None else f"{used}/{len(result.head)}",
    )


def _side(runs: list[Run]) -> str:
    """Returns how many runs passed, and what one costs: its price, or else its tokens."""
    amounts = [_amount(*each) for each in _per_run(runs).items() if each[1]]
    return f"{_rate(runs)} at {amounts[0]} a run" if amounts else _rate(runs)


def _rate(runs: list[Run]) -> str:
    return f"{passes(runs)}/{len(runs)}"


def _summary(report: EvalReport) -> str:
    verdict = ("", "worse", "unknown")[report.exit_code]
    names = ", ".join(skill.name for skill in report.skills if skill.verdict == verdict)
    sentence = ("No skill got worse", f"{names} got worse", f"No verdict for {names}")[
        report.exit_code
    ]
    if not report.skills:
        sentence = "No changed skill has evals to run"
    runs = [run for s in report.skills for each in s.comparisons for run in each.base + each.head]
    tokens, cost = _spending(runs).values()
    facts = [f"{len(runs):,} runs", *[f"{tokens or 0:,} tokens"] * (tokens is not None)]
    facts += [f"${cost or 0:.2f}"] * (cost is not None)
    without = f" No evals: {', '.join(report.without_evals)}." if report.without_evals else ""
    return f"{sentence} ({', '.join(facts)}, against {report.base}).{without}"


def _quoted(text: str, prefix: str = "    | ") -> str:
    """Starts every line with a bar, so that a CI log cannot read a command in an agent's text."""
    return textwrap.indent("\n".join(map(one_line, text.splitlines())), prefix, lambda _: True)
