"""The usage report: every skill's figures, and the skills that need attention."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice

import sqlalchemy as sa
from msgspec.structs import replace

from skillramp.catalog.ingest.daily_totals import DAY_S
from skillramp.catalog.insight import usage
from skillramp.catalog.insight.records import latest_reasons, unmatched_requests
from skillramp.catalog.insight.usage import Metrics
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.releases import manifest_of
from skillramp.catalog.store.tables import audit, installations, totals
from skillramp.catalog.store.view import View
from skillramp.core import limits
from skillramp.core.protocol.usage import Confusion, FeedbackQuery, Usage, UsageReport
from skillramp.core.skill.names import key
from skillramp.core.snapshot import Caller, SkillState

WORST = 3
CONFUSED = 10
# Every skill has a bad call now and then. Below this share of them, it is not in trouble.
TROUBLE = 0.02
# Agents need some days to meet a request for a new skill.
NEW_DAYS = 7
# A report reads every skill's totals. With this many skills, the site reuses one for a while.
LARGE_CATALOG = 500
REUSE_S = 60


def report(
    store: Store, view: View, caller: Caller, days: int = 30, *, timed: bool = True
) -> UsageReport:
    """Returns the report. Percentiles cost the most to read: `timed=False` leaves them out."""
    visible, now = view.visible(caller), store.clock()
    found = usage.read_totals(store, days, None, sa.true() if timed else totals.c.metric != "time")
    since = usage.first_day(store, days) * DAY_S
    no_offer = found[""][""]
    used = {skill: versions for skill, versions in sorted(found.items()) if skill in visible}
    merged = {skill: usage.merge(versions.values()) for skill, versions in used.items()}
    whole = {skill: usage.summarize(visible[skill].name, None, m) for skill, m in merged.items()}
    called = {skill: each for skill, each in whole.items() if each.calls or each.not_run}
    in_service = (_in_service(visible[skill], used[skill]) for skill in called)
    troubled = [each for each in in_service if _trouble(each) >= TROUBLE]
    not_running = [each for each in called.values() if each.not_run > each.calls]
    idle = _idle(store, {skill: each for skill, each in visible.items() if skill not in called})
    reasons = latest_reasons(store, view, caller, FeedbackQuery(days=days))
    return UsageReport(
        days,
        rows=[row for skill in used for row in usage.by_version(visible[skill].name, used[skill])],
        worst=sorted(troubled, key=_trouble, reverse=True)[:WORST],
        confused=list(islice(_confusions(store, merged, visible), CONFUSED)),
        unused=_not_new(store, [each for each in idle if each.status != "deprecated"]),
        deprecated_in_use=[u for name, u in called.items() if visible[name].status == "deprecated"],
        unmatched=no_offer["unmatched"].total(),
        unmatched_requests=unmatched_requests(store, caller, since),
        not_running=sorted(not_running, key=lambda each: -each.not_run),
        deprecated_unused=[each.name for each in idle if each.status == "deprecated"],
        unavailable=no_offer["unavailable"].total(),
        feedback=reasons.feedback,
        feedback_total=reasons.total,
        at=now,
    )


def recent_report(store: Store, view: View, caller: Caller, days: int) -> UsageReport:
    """Returns a report without percentiles, busiest rows first. It may be up to REUSE_S old."""
    # The report is not built inside `memo`, whose lock would keep agents waiting meanwhile.
    reports: dict[int, UsageReport] = view.memo(caller, "reports", dict)
    if (found := reports.get(days)) and store.clock() - found.at < REUSE_S:
        return found
    found = report(store, view, caller, days, timed=False)
    found = replace(found, rows=sorted(found.rows, key=lambda row: -row.calls))
    if len(view.visible(caller)) >= LARGE_CATALOG:
        reports.clear()
        reports[days] = found
    return found


def _idle(store: Store, uncalled: Mapping[str, SkillState]) -> list[SkillState]:
    """Leaves out the skills that may be in use without a reported call.

    A copy from `install` reports nothing unless a hook is connected, and instructions work from
    such a copy alone.
    """
    recent = installations.c.seen_at >= store.clock() - limits.FOLDER_SILENT_S
    with store.read() as connection:
        held = set(connection.scalars(sa.select(installations.c.skill).where(recent).distinct()))
    return [
        each
        for skill, each in uncalled.items()
        if each.active_version and skill not in held and each.listing().type != "instructions"
    ]


def _not_new(store: Store, skills: list[SkillState]) -> list[str]:
    """Returns the names of those that the catalog has had for NEW_DAYS."""
    is_old = audit.c.at <= store.clock() - NEW_DAYS * DAY_S
    with store.read() as connection:
        old = set(connection.scalars(sa.select(audit.c.skill).where(is_old).distinct()))
    return [each.name for each in skills if key(each.name) in old]


def _in_service(skill: SkillState, versions: Mapping[str, Metrics]) -> Usage:
    """Returns the usage of the versions that sessions get now. A replaced one needs no fix."""
    served = {skill.active_version, skill.now.canary}
    current = [metrics for version, metrics in versions.items() if version in served]
    return usage.summarize(skill.name, None, usage.merge(current))


def _trouble(used: Usage) -> float:
    """Returns the share of calls that went badly, damped so that one failure does not lead."""
    went_badly = used.errors + used.refusals + used.bad
    is_one_opinion = went_badly == used.bad == 1
    return 0 if is_one_opinion else went_badly / (used.calls + 10)


def _confusions(
    store: Store, merged: Mapping[str, Metrics], visible: Mapping[str, SkillState]
) -> Iterator[Confusion]:
    """Yields the commonest first. Skills that are meant to be called together are not confused."""

    @cache
    def needs(skill: str) -> set[str]:
        if not (state := visible.get(skill)):
            return set()
        with store.read() as connection:
            manifest = manifest_of(connection, skill, state.active_version or state.tip)
        return set(map(key, manifest.needed_skills))

    pairs = [
        (first, other, times)
        for first, metrics in merged.items()
        for other, times in metrics["instead"].items()
        if other in visible
    ]
    for first, other, times in sorted(pairs, key=lambda pair: -pair[2]):
        if other not in _reachable(first, needs) and first not in _reachable(other, needs):
            yield Confusion(visible[first].name, visible[other].name, times)


def _reachable(skill: str, needs: Callable[[str], set[str]]) -> set[str]:
    found: set[str] = set()
    level = {skill}
    while level := {other for each in level for other in needs(each)} - found:
        found |= level
    return found
