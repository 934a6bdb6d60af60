from functools import cache
from pathlib import Path
from typing import Any

import click

from skillramp.agent.http import Api
from skillramp.cli.connection import open_catalog
from skillramp.cli.output import json_option, print_json, say, warn
from skillramp.core.errors import NotFound
from skillramp.core.protocol.skills import ReleaseDetails
from skillramp.core.protocol.usage import Record, Records, RecordsQuery, RecordType
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.worktree import read_worktree
from skillramp.review.replay import (
    ReplayDifference,
    ReplayOutcome,
    keep_case,
    replay_calls,
    replay_requests,
)
from skillramp.review.routing.cases import ROUTING_CASES_FILE
from skillramp.review.testing.expectations import show

_PAGE = 500


@click.command("replay")
@click.argument("name", required=False)
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=500,
    show_default=True,
    help="How many of the latest requests to read, and how many calls.",
)
@click.option("--embeddings", metavar="MODEL", help="The model that your agents route with.")
@click.option("--keep", metavar="ID", help="Only add this recorded request to the routing cases.")
@click.option(
    "--expect",
    metavar="SKILL",
    help="With --keep: the skill that it must reach, or `none`. The default is the recorded one.",
)
@json_option
@click.pass_obj
def command(
    root: Path,
    name: str | None,
    limit: int,
    embeddings: str | None,
    keep: str | None,
    expect: str | None,
    as_json: bool,
) -> None:
    """Run recorded requests and calls, of all skills or of NAME, against the working tree.

    It needs `capture: payloads`, and never repeats a call that is not idempotent. It exits 1 if
    any request reaches another skill or any call returns another result.
    """
    if expect and not keep:
        raise click.UsageError("--expect goes with --keep")
    api, tree = open_catalog(root), read_worktree(root)
    for error in tree.broken.values():
        warn(f"left out: {error}")
    requests = _latest_records(api, "route", name, limit)
    if keep:
        if expect and expect != "none" and key(expect) not in tree.packages:
            raise NotFound(f"the working tree has no skill named {expect!r}")
        _save_routing_case(root, requests, keep, expect)
        return

    @cache
    def released(skill: str, version: str) -> Manifest:
        return api.call("GET", "skills", skill, version, expect=ReleaseDetails).manifest

    outcome = ReplayOutcome()
    replay_requests(tree.packages, requests, outcome, embeddings)
    replay_calls(root, tree.packages, _latest_records(api, "call", name, limit), released, outcome)
    if as_json:
        print_json(vars(outcome))
    else:
        _print_outcome(outcome)
    if outcome.differences:
        raise click.exceptions.Exit(1)


def _latest_records(api: Api, type: RecordType, skill: str | None, limit: int) -> list[Record]:
    found: list[Record] = []
    while (most := min(_PAGE, limit - len(found))) > 0:
        query = RecordsQuery(skill or "", type, before=found[-1].at if found else 0, limit=most)
        page = api.call("GET", "records", send=query, expect=Records).records
        found += page
        if len(page) < most:
            break
    return found[:limit]


def _save_routing_case(root: Path, requests: list[Record], id: str, expect: str | None) -> None:
    record = next((each for each in requests if each.id == id), None)
    if not (record and record.private and (request := record.private.request)):
        raise NotFound(f"none of the latest {len(requests):,} requests has the id {id!r} and text")
    skill = None if expect == "none" else expect or record.skill
    keep_case(root, request, skill)
    say(f"Added to {ROUTING_CASES_FILE}: {show(request)} must reach {skill or 'no skill'}.")


def _print_outcome(outcome: ReplayOutcome) -> None:
    alike: dict[str, list[str]] = {}
    for each in outcome.differences:
        alike.setdefault(_describe(each), []).append(each.id)
    for text, ids in alike.items():
        say(f"{text}\n  record {ids[0]}" + f" and {len(ids) - 1:,} more" * (len(ids) > 1))
    for reason, count in outcome.skipped.most_common():
        say(f"skipped {count:,}: {reason}")
    counts = f"{outcome.requests:,} requests and {outcome.calls:,} calls"
    say(f"Replayed {counts}; {len(outcome.differences):,} differ.")
    if not (outcome.requests or outcome.calls):
        say("Only what agents report under `capture: payloads` in catalog.yaml can be replayed.")


def _describe(found: ReplayDifference) -> str:
    if found.type == "route":
        before, after = found.before or "no skill", found.after or "no skill"
        return f"{show(found.given)} reached {before}, and now reaches {after}"
    lines = [f"{found.skill} {show(found.given)}"]
    before, after = _flatten(found.before), _flatten(found.after)
    for place in before | after:
        if (was := before.get(place, "absent")) != (now := after.get(place, "absent")):
            lines.append(f"  {place}: {was} -> {now}")
    return "\n".join(lines[:9])


def _flatten(answer: dict[str, Any]) -> dict[str, str]:
    flat = {name: show(value) for name, value in answer.items()}
    if isinstance(answer.get("data"), dict):
        del flat["data"]
        flat |= {f"data.{name}": show(value) for name, value in answer["data"].items()}
    return flat
