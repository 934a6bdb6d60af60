import re
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from skillramp.cli.output import json_option, print_json, print_table, say
from skillramp.core.durations import duration
from skillramp.rollout.plan import plan_on_disk
from skillramp.rollout.signals import MEASURE_PREFIX


def _rate(text: str) -> float:
    rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 <= rate <= 1:
        raise ValueError("give a fraction such as 0.02, or a percentage such as 2%")
    return rate


_rate_option = partial(click.option, type=_rate, default="0.01", metavar="RATE")


def _measure(text: str) -> tuple[str, tuple[float, float]]:
    if not (found := re.fullmatch(r"(.+)=(.+):(.+)", text)):
        raise ValueError("give a name and two rates, such as correct=10%:40%")
    return found[1], (_rate(found[2]), _rate(found[3]))


@click.command("simulate", context_settings={"show_default": True})
@click.argument("name", required=False)
@click.option(
    "--plan",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A plan file, in place of the skill's own.",
)
@click.option("--sessions-per-day", type=click.IntRange(1, 10**9), default=2000, help="In total.")
@_rate_option("--stable-rate", help="The share of stable's sessions that fail.")
@_rate_option("--canary-rate", help="The share of the canary's sessions that fail.")
@click.option(
    "--measure",
    "measures",
    type=_measure,
    multiple=True,
    metavar="NAME=STABLE:CANARY",
    help="Sessions in which a measure is bad. For one that the plan names, the default is 10%:10%.",
)
@click.option("--runs", type=click.IntRange(1, 100_000), default=300, help="Rollouts to run.")
@json_option
@click.pass_obj
def simulate(
    root: Path,
    name: str | None,
    file: Path | None,
    sessions_per_day: int,
    stable_rate: float,
    canary_rate: float,
    measures: tuple[tuple[str, tuple[float, float]], ...],
    runs: int,
    as_json: bool,
) -> None:
    """Simulate rollouts under the working tree's plan, and show how they would end."""
    from skillramp.rollout.simulate import USUAL_BAD_RATE, forecast

    plan = plan_on_disk(root, name, file)
    planned = {m.name: (USUAL_BAD_RATE, USUAL_BAD_RATE) for m in plan.measures if m.better}
    deciding = plan.measures_by_signal()
    for measure in dict(measures):
        if not ((known := deciding.get(MEASURE_PREFIX + measure)) and known.better):
            raise click.UsageError(f"no measure named {measure!r} decides under this plan")
    bad_rates = planned | dict(measures)
    found = forecast(plan, sessions_per_day, stable_rate, canary_rate, runs, bad_rates)
    if as_json:
        print_json(asdict(found))
        return
    say(f"Plan: {plan.describe()}.")
    if plan.shadow:
        first = duration(86400 * plan.shadow.sessions / sessions_per_day)
        say(f"The shadow takes about {first}. The figures below start after it.")
    rates = f"{stable_rate:.1%} fail on stable and {canary_rate:.1%} on the canary"
    for measure, (stable, canary) in bad_rates.items():
        rates += f"; {measure} is bad in {stable:.1%} and {canary:.1%}"
    say(f"{sessions_per_day:,} sessions a day; {rates}; {runs:,} runs.\n")
    print_table(
        ("ending", "chance", "median time", "median canary sessions", "mean sessions harmed"),
        (
            (
                each.state.replace("_", " "),
                f"{each.chance:.1%}",
                each.median_seconds and duration(each.median_seconds),
                each.median_canary_sessions and f"{each.median_canary_sessions:,.0f}",
                f"{each.mean_sessions_harmed:,.1f}" if each.chance else None,
            )
            for each in found.endings
        ),
    )
    say(
        f"\nPromoted by time, without proof of safety: {found.promoted_on_time:.1%}. "
        f"Rolled back after a promotion: {found.rolled_back_after_promotion:.1%}.\n"
        "Times and canary sessions are up to the first promotion. Harm includes the time after it."
    )
