"""Routes requests before and after a change, and finds those that reach a different skill."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from skillramp.core.protocol.skills import Terms
from skillramp.core.routing.index import Index
from skillramp.core.routing.router import Match, Router
from skillramp.core.routing.terms import terms_in, with_terms
from skillramp.core.routing.text import split, subject, word_count, word_of
from skillramp.core.skill.manifest import Listing
from skillramp.core.skill.names import key

# In a large catalog, a changed skill is tried against this many requests: those most like it.
_NEAREST_REQUESTS = 150
_HELD_OUT_TOGETHER = 1000
_MANY_EXAMPLES = 8


@dataclass(frozen=True)
class RoutedSkills:
    listings: Mapping[str, Listing]  # by `names.key`; none is disabled

    @cached_property
    def router(self) -> Router:
        return Router(list(self.listings.values()))

    def first(self, request: str) -> Match | None:
        return next(iter(self.router.search(request, k=1)), None)


@dataclass(frozen=True)
class Request:
    text: str
    skill: str  # the key of the skill that lists it


@dataclass(frozen=True)
class Move:
    """A request whose top result changed. Skills are given by key; None means that none fitted."""

    request: Request
    before: str | None
    after: str | None
    words: tuple[str, ...]  # the words that the new top result matched


def winner(match: Match | None) -> str | None:
    return key(match.listing.name) if match else None


def changed(base: RoutedSkills, head: RoutedSkills, *, bodies: bool = True) -> set[str]:
    """Returns the skills that were added or removed, or whose routing fields or bodies changed."""

    def seen(listing: Listing | None) -> Listing | None:
        if listing and not bodies:
            listing = with_terms(listing, Terms(terms_in(listing).title))
        return listing and replace(listing, version="", domain="", not_for="")

    names = base.listings.keys() | head.listings.keys()
    return {n for n in names if seen(base.listings.get(n)) != seen(head.listings.get(n))}


def moved_examples(base: RoutedSkills, head: RoutedSkills) -> Iterator[Move]:
    """Yields the examples that move. Each is left out of the index, or it would find itself."""
    moving = changed(base, head)
    kept = [
        Request(example, name)
        for name, listing in base.listings.items()
        for example in dict.fromkeys(listing.examples)
        if name in head.listings and example in head.listings[name].examples
    ]
    requests = _at_risk(kept, base, head)
    for start in range(0, len(requests), _HELD_OUT_TOGETHER):
        batch = requests[start : start + _HELD_OUT_TOGETHER]
        yield from _moves(batch, _held_out(base, batch), _held_out(head, batch), moving)


def moved_requests(
    requests: Sequence[Request], base: RoutedSkills, head: RoutedSkills
) -> Iterator[Move]:
    batch = _at_risk(requests, base, head)
    old = (base.first(request.text) for request in batch)
    new = (head.first(request.text) for request in batch)
    return _moves(batch, old, new, changed(base, head))


def taken_examples(moves: Iterable[Move], base: RoutedSkills, head: RoutedSkills) -> Iterator[Move]:
    """Yields the examples that one skill takes from another, beyond what chance explains.

    Similar skills may trade a request or two. It counts if a skill takes many by containing their
    words, or takes one even while the owner has that example in the index.
    """
    taken = defaultdict(list)
    for move in moves:
        text, owner = move.request.text, move.request.skill
        if move.after in (None, owner) or head.listings[owner].status == "deprecated":
            continue
        if _matches_most_words(move):
            taken[owner, move.after].append(move)
            takes = winner(head.first(text)) == move.after and winner(base.first(text)) == owner
            if takes and not _was_misrouted(move, head.listings[owner]):
                yield move
    for (owner, _), group in taken.items():
        if len(group) >= max(2, min(0.4 * len(set(head.listings[owner].examples)), 10)):
            yield from group


def _was_misrouted(move: Move, owner: Listing) -> bool:
    """Returns whether it already went to a third skill, although its owner has many examples."""
    return move.before not in (None, move.request.skill) and len(owner.examples) >= _MANY_EXAMPLES


def _matches_most_words(move: Move) -> bool:
    """Returns whether the winner has most of the request's content words, and more than one."""
    asked, matched = subject(move.request.text), subject(" ".join(move.words))
    return len(matched) >= 0.6 * len(asked) and word_count(matched) > 1


def _moves(
    requests: Iterable[Request],
    old: Iterable[Match | None],
    new: Iterable[Match | None],
    moving: set[str],
) -> Iterator[Move]:
    for request, was, now in zip(requests, old, new, strict=True):
        before, after = winner(was), winner(now)
        # Any change shifts every word's rarity a little, and with it a near-tie between others.
        if before != after and not moving.isdisjoint((before, after)):
            yield Move(request, before, after, now.words if now else ())


def _at_risk(
    requests: Sequence[Request], base: RoutedSkills, head: RoutedSkills
) -> Sequence[Request]:
    moving = changed(base, head)
    if not moving:
        return []
    if len(requests) <= _NEAREST_REQUESTS * len(moving):
        return requests
    index = Index([Listing(str(n), "", request.text) for n, request in enumerate(requests)])
    chosen = {n for n, request in enumerate(requests) if request.skill in moving}
    for name in moving:
        card = head.listings.get(name) or base.listings[name]
        nearness = [index.likeness(card)]
        if body := split(" ".join(stems for _, stems in terms_in(card).body)):
            nearness.append(index.scores([*map(word_of, body)]).scores)
        for scores in nearness:
            chosen.update((-scores).argsort(kind="stable")[:_NEAREST_REQUESTS].tolist())
    return [requests[n] for n in sorted(chosen)]


def _held_out(catalog: RoutedSkills, requests: Sequence[Request]) -> Iterator[Match | None]:
    """Routes each example without itself, in one index with a copy of its skill that lacks it."""
    without = []
    for number, request in enumerate(requests):
        listing = catalog.listings[request.skill]
        others = tuple(example for example in listing.examples if example != request.text)
        without.append(replace(listing, version=f"without.{number}", examples=others))
    router = Router([*catalog.listings.values(), *without])
    stand_ins = frozenset(map(_label, without))
    for request, stand_in in zip(requests, without, strict=True):
        hidden = stand_ins - {_label(stand_in)} | {_label(catalog.listings[request.skill])}
        yield next(iter(router.search(request.text, k=1, exclude=hidden)), None)


def _label(listing: Listing) -> str:
    return f"{listing.name}@{listing.version}"
