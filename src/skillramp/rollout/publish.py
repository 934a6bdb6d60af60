"""Turns a release history into the state that agents download."""

from collections.abc import Callable
from dataclasses import replace

from skillramp.package.layout import domain_of
from skillramp.rollout.release_history import RolloutUpdate
from skillramp.snapshot.model import Phase, PublishedRelease, SkillState
from skillramp.snapshot.shadow import Shadow


def publish(
    update: RolloutUpdate,
    before: SkillState | None,
    number: int,
    oldest: int,
    offer_of: Callable[[str], PublishedRelease],
) -> SkillState:
    """Returns the skill's state at revision `number`. No live session is before `oldest`."""
    history, tip, rollout = update.history, update.history.tip, update.rollout
    phase = Phase(number, history.stable)
    if rollout and rollout.live:
        teams = rollout.plan.always_canary
        phase = Phase(number, history.stable, rollout.canary, rollout.percent, teams, rollout.id)
    phases = list(before.phases) if before else []
    if not phases or replace(phases[-1], since=number) != phase:
        phases.append(phase)
        while len(phases) > 1 and phases[1].since <= oldest:
            del phases[0]

    given = {version for each in phases for version in (each.stable, each.canary) if version}
    withdrawn = {**(before.withdrawn if before else {}), **dict.fromkeys(update.withdrawn, number)}
    known = before.offers if before else {}
    offers = {
        version: known.get(version) or offer_of(version)
        for version in sorted({*given, tip.version, history.pin or tip.version})
    }
    if tip.folder:
        domain = domain_of(tip.folder)
        offers = {
            version: replace(offer, listing=replace(offer.listing, domain=domain))
            for version, offer in offers.items()
        }
    shadow = None
    if rollout and rollout.state == "shadowing" and rollout.plan.shadow:
        shadow = Shadow(rollout.canary, rollout.plan.shadow.ignore)
    return SkillState(
        name=tip.name,
        tip=tip.version,
        tier=tip.tier,
        owner=tip.owner,
        teams=tip.teams,
        status=tip.status if tip.folder else "disabled",
        replaced_by=tip.replaced_by,
        pin=history.pin,
        phases=tuple(phases),
        withdrawn={v: at for v, at in withdrawn.items() if v in given and v != history.stable},
        offers=offers,
        shadow=shadow,
    )
