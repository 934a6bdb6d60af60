"""A change must not take requests away from another skill.

Review routes the skills' `examples` on the base and on the change, with the router that agents use,
and lists each one that now reaches a different skill. It is an error if:

- a request in `review/routing_cases.yaml` no longer reaches its skill;
- a skill takes at least two, and 40%, of another's examples, by containing most of their words;
- a skill takes an example even though the owner has it in the index, unless the owner has eight or
  more examples and this one was already closer to a third skill;
- a skill starts to attract one of its own `counter_examples`;
- a skill repeats another's description or one of its examples, or nearly repeats half of them;
- a skill's text is stuffed with other skills' keywords, or with the words of their examples;
- the body of a SKILL.md quotes three requests of other skills without naming those skills, or half
  of one skill's, or has every word of nearly all of them. A skill's requests are its examples, its
  routing cases, the prompts of its evals and its description.

Any other example that a skill loses is a warning. The summary shows the three skills that are most
like a new one. To take over a skill's work, deprecate that skill in the same change.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache

from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.protocol.skills import Terms
from skillramp.core.routing.terms import read_terms, terms_in, with_terms
from skillramp.core.skill.layout import SKILL_MD
from skillramp.core.skill.names import key
from skillramp.review.change import Change, Side, Skill
from skillramp.review.evals.suite import load_suite
from skillramp.review.finding import Fault, Section
from skillramp.review.routing.cases import ROUTING_CASES_FILE, RoutingCase, read_routing_cases
from skillramp.review.routing.copying import borrowed_keywords, copies, neighbours, stuffed
from skillramp.review.routing.regressions import (
    Move,
    Request,
    RoutedSkills,
    changed,
    moved_examples,
    moved_requests,
    taken_examples,
    winner,
)
from skillramp.review.routing.stuffed_bodies import KnownRequests

_NARROW = "describe only what this skill does, and name the rest in `not_for`, which is not indexed"
_SHOWN = 8

_Skills = Mapping[str, Skill]  # by `names.key`


def check(change: Change) -> Iterator[Fault | Section]:
    skills = {
        key(s.name): s for s in change.skills if change.head.packages[key(s.name)] is s.package
    }
    # Agents are not offered L1 skills, which therefore count only in a change to L1 skills alone.
    tiers = {p.manifest.tier for s in change.skills for p in (s.before, s.package) if p}
    personal = tiers | {package.manifest.tier for package in change.removed} == {"L1"}
    terms = cache(read_terms)  # most skills are the same on both sides
    base, head = _catalog(change.base, personal, terms), _catalog(change.head, personal, terms)
    everyone = _catalog(change.head, True, terms)
    everyone = head if everyone == head else everyone
    moving, relisted = changed(base, head), changed(base, head, bodies=False)

    # Text that is already merged is checked again only if its routing fields change.
    cards = {
        name: skill
        for name, skill in skills.items()
        if name in everyone.listings
        and (name in moving or skill.before is None or skill.before is skill.package)
    }
    edited_bodies = (moving - relisted) & cards.keys()
    yield from _check_cards({n: cards[n] for n in cards if n not in edited_bodies}, base, everyone)
    yield from _check_bodies(change, cards, base, everyone)
    examples = list(moved_examples(base, head))
    yield from _check_examples(examples, skills, base, head)
    counters = list(moved_requests(_counter_examples(change, base, head), base, head))
    yield from _check_counter_examples(counters, cards, moving, head)
    yield from _check_cases(change, skills, base, head)

    yield _moves_table("example", examples)
    yield _moves_table("counter-example", counters)
    new = [everyone.listings[name] for name, skill in cards.items() if skill.before is None]
    near = (
        (each.name, ", ".join(m.listing.name for m in neighbours(each, everyone))) for each in new
    )
    rows = tuple(row for row in near if row[1])
    yield Section("Nearest neighbours", ("New skill", "Check that it is none of these"), rows)


def _catalog(side: Side, personal: bool, terms: Callable[[str, str], Terms]) -> RoutedSkills:
    return RoutedSkills(
        {
            name: with_terms(each.manifest.listing, terms(each.manifest.title, each.instructions))
            for name, each in side.packages.items()
            if each.manifest.status != "disabled" and (personal or each.manifest.tier != "L1")
        }
    )


def _check_cards(cards: _Skills, base: RoutedSkills, catalog: RoutedSkills) -> Iterator[Fault]:
    stuffings = dict(stuffed(catalog)) if cards else {}
    for name, skill in cards.items():
        listing = catalog.listings[name]
        # An existing skill cannot have copied from a new skill or an L1 skill.
        sources = (base if name in base.listings else catalog).listings
        for copy in copies(listing, catalog):
            if key(copy.original.name) not in sources:
                continue
            parts = ["the description"] if copy.description else []
            parts += [f'the example "{example}"' for example in copy.examples]
            yield skill.fault(
                "description" if copy.description else "examples",
                message=f"this card copies from {copy.original.name}: {_listed(parts, 3)}",
                help=f"say what sets it apart; if it replaces {copy.original.name}, deprecate that",
            )
        others = (other for n, other in catalog.listings.items() if n in sources)
        if borrowed := borrowed_keywords(listing, others):
            parts = [f"{other} ({_listed(found)})" for other, found in borrowed.items()]
            message = f"this card is stuffed with the keywords of {_listed(parts, 3)}"
            yield skill.fault("description", message=message, help=_NARROW)
        elif stuffing := stuffings.get(name):
            message = (
                f"this card is stuffed: it has {stuffing.share:.0%} of the words of other skills'"
                f" cards, where {stuffing.usual:.0%} is usual ({_listed(stuffing.words)})"
            )
            yield skill.fault("description", message=message, help=_NARROW)


def _check_bodies(
    change: Change, cards: _Skills, base: RoutedSkills, catalog: RoutedSkills
) -> Iterator[Fault]:
    known = cache(lambda: KnownRequests(_requests(change, catalog)))
    for name, skill in cards.items():
        listing = catalog.listings[name]
        if not terms_in(listing).body or listing.status == "deprecated":
            continue
        found = known().stuffed_into(skill.package.instructions, name)
        if name in base.listings and skill.before and skill.before is not skill.package:
            merged = known().stuffed_into(skill.before.instructions, name)
            found = [each for each in found if each not in merged and each.skill in base.listings]
        if found:
            parts = [f'"{each.text[:80]}" ({each.skill})' for each in found]
            message = f"the body is stuffed with other skills' requests: {_listed(parts, 3)}"
            help = "keep only what this skill does, and name the other skills for the rest"
            yield skill.fault_in(str(skill.package.find(SKILL_MD)), 1, message=message, help=help)


def _requests(change: Change, catalog: RoutedSkills) -> Iterator[Request]:
    """Yields all that the marketplace says of which requests each active skill is for."""
    active = {name for name, listing in catalog.listings.items() if listing.status == "active"}
    for name in sorted(active):
        package = change.head.packages[name]
        own = [package.manifest.description, *package.manifest.examples]
        with suppress(InvalidFile):  # another rule reports a broken file
            evals = load_suite(Skill(package)).head
            own += [each.prompt for each in evals if each.should_trigger is not False]
        yield from (Request(text, name) for text in own)
    for side in (change.base, change.head):
        with suppress(InvalidFile):
            for case in read_routing_cases(side.read(ROUTING_CASES_FILE)):
                if (name := key(case.skill or "")) in active:
                    yield Request(case.request, name)


def _check_examples(
    moves: Sequence[Move], skills: _Skills, base: RoutedSkills, head: RoutedSkills
) -> Iterator[Fault]:
    moving = changed(base, head)
    stolen = {move for move in taken_examples(moves, base, head) if move.after in moving}
    for move in moves:
        owner = move.request.skill
        if move.after in skills and move.after in moving and move.after != owner:
            blamed, help = skills[move.after], _NARROW
        elif owner in skills and move.before == owner:
            blamed, help = skills[owner], "put its words back, or add a keyword for them"
        else:
            continue
        if move in stolen or (move.before == owner and head.listings[owner].status == "active"):
            message = _describe(move, f", an example of {owner},")
            yield blamed.fault(
                "description", message=message, help=help, warning=move not in stolen
            )


def _counter_examples(change: Change, base: RoutedSkills, head: RoutedSkills) -> list[Request]:
    return [
        Request(text, name)
        for name in base.listings
        if name in head.listings
        for text in change.base.packages[name].manifest.counter_examples
        if text in change.head.packages[name].manifest.counter_examples
    ]


def _check_counter_examples(
    moves: Sequence[Move], cards: _Skills, moving: Collection[str], head: RoutedSkills
) -> Iterator[Fault]:
    broken = {move.request: move for move in moves if move.after == move.request.skill}
    for name, skill in cards.items():
        for place, text in enumerate(skill.manifest.counter_examples):
            move = broken.get(Request(text, name))
            if move and name in moving:
                message = _describe(move, ", a counter-example,")
                yield skill.fault("counter_examples", place, message=message, help=_NARROW)
            elif (match := head.first(text)) and winner(match) == name:
                # Only a warning: often the skill that should get it does not exist yet.
                message = f'the counter-example "{text}" reaches this skill{_by(match.words)}'
                help = "use those words less, or add it to the examples of the right skill"
                yield skill.fault(
                    "counter_examples", place, message=message, help=help, warning=True
                )


def _check_cases(
    change: Change, skills: _Skills, base: RoutedSkills, head: RoutedSkills
) -> Iterator[Fault | Section]:
    edited = ROUTING_CASES_FILE in change.paths
    cases: list[RoutingCase] = []
    try:
        cases = read_routing_cases(change.head.read(ROUTING_CASES_FILE))
    except InvalidFile as error:
        yield from (Fault(problem, warning=not edited) for problem in error.problems)
    for case in [*cases, *_dropped_cases(change, cases, head)]:
        wanted = key(case.skill) if case.skill else None
        now = head.first(case.request)
        if winner(now) == wanted:
            continue
        before, words = winner(base.first(case.request)), now.words if now else ()
        move = Move(Request(case.request, wanted or "no skill"), before, winner(now), words)
        if before == wanted:
            yield _moves_table("routing case", [move])
            help = f"{_NARROW}. If the move is meant, change the case"
            help += " first, in its own pull request" if wanted in head.listings else ""
            problem = Problem(ROUTING_CASES_FILE, case.line, _describe(move, ""), help)
            blamed = skills.get(move.after or "") or skills.get(wanted or "")
            yield blamed.blame(problem) if blamed else Fault(problem)
        elif edited:
            message = (
                f'"{case.request}" should reach {case.skill or "no skill"},'
                f" and reaches {move.after or 'none'}{_by(words)}"
            )
            known = wanted is None or wanted in head.listings
            help = "add it to the right skill's examples" if known else "name an L2 or L3 skill"
            yield Fault(Problem(ROUTING_CASES_FILE, case.line, message, help), warning=True)


def _dropped_cases(
    change: Change, cases: list[RoutingCase], head: RoutedSkills
) -> Iterator[RoutingCase]:
    """Yields the base's cases for active skills that the change removed. They still apply."""
    kept = {(case.request, key(case.skill or "")) for case in cases}
    with suppress(InvalidFile):  # a broken file on the base must not block its own repair
        for case in read_routing_cases(change.base.read(ROUTING_CASES_FILE)):
            name = key(case.skill or "")
            listing = head.listings.get(name)
            if (case.request, name) not in kept and listing and listing.status == "active":
                yield RoutingCase(case.request, case.skill)


def _moves_table(kind: str, moves: Sequence[Move]) -> Section:
    rows = tuple(
        (
            move.request.text,
            f"{kind} of {move.request.skill}",
            move.before or "no skill",
            move.after or "no skill",
            _listed(move.words),
        )
        for move in moves
    )
    return Section("Routing", ("Request", "What it is", "From", "To", "By the words"), rows)


def _describe(move: Move, aside: str) -> str:
    return (
        f'"{move.request.text}"{aside} moves from {move.before or "no skill"}'
        f" to {move.after or 'no skill'}{_by(move.words)}"
    )


def _by(words: Sequence[str]) -> str:
    return f", by the words {_listed(words)}" if words else ""


def _listed(parts: Sequence[str], shown: int = _SHOWN) -> str:
    more = f" and {len(parts) - shown} more" if len(parts) > shown else ""
    return ", ".join(parts[:shown]) + more
