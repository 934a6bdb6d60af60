"""Replays requests on the catalog before and after a change, and finds those that change hands."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from skillramp.package.listing import Listing
from skillramp.package.names import key
from skillramp.routing.index import Index, texts
from skillramp.routing.router import Match, Router
from skillramp.routing.text import split, subject, word_count

# In a large catalog, a changed skill is tried against this many requests: those most like it.
NEAREST_REQUESTS = 150
_HELD_OUT_TOGETHER = 1000
_MANY_EXAMPLES = 8


@dataclass(frozen=True)
class Catalog:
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
    """A request whose first result differs. Skills are keys, and None is an abstention."""

    request: Request
    before: str | None
    after: str | None
    words: tuple[str, ...]  # what the new holder matched


def holder(match: Match | None) -> str | None:
    return key(match.listing.name) if match else None


def changed(base: Catalog, head: Catalog) -> set[str]:
    """The skills that were added or removed, or that the router would see differently."""

    def seen(listing: Listing | None) -> Listing | None:
        return listing and replace(listing, version="", domain="", not_for="")

    names = base.listings.keys() | head.listings.keys()
    return {n for n in names if seen(base.listings.get(n)) != seen(head.listings.get(n))}


def moved_examples(base: Catalog, head: Catalog) -> Iterator[Move]:
    """An indexed example nearly always finds its own skill, so each is left out for its turn."""
    moving = changed(base, head)
    kept = [
        Request(example, name)
        for name, listing in base.listings.items()
        for example in dict.fromkeys(listing.examples)
        if name in head.listings and example in head.listings[name].examples
    ]
    requests = at_risk(kept, base, head)
    for start in range(0, len(requests), _HELD_OUT_TOGETHER):
        batch = requests[start : start + _HELD_OUT_TOGETHER]
        yield from _moves(batch, _held_out(base, batch), _held_out(head, batch), moving)


def moved_requests(requests: Sequence[Request], base: Catalog, head: Catalog) -> Iterator[Move]:
    batch = at_risk(requests, base, head)
    old = (base.first(request.text) for request in batch)
    new = (head.first(request.text) for request in batch)
    return _moves(batch, old, new, changed(base, head))


def thefts(moves: Iterable[Move], base: Catalog, head: Catalog) -> Iterator[Move]:
    """The examples that one skill takes from another, beyond what chance explains.

    Honest neighbours trade a request or two. A thief takes many, with the requests' own words, or
    takes one even while its owner has it in the index.
    """
    taken = defaultdict(list)
    for move in moves:
        text, owner = move.request.text, move.request.skill
        if move.after in (None, owner) or head.listings[owner].status == "deprecated":
            continue
        if _has_its_words(move):
            taken[owner, move.after].append(move)
            takes = holder(head.first(text)) == move.after and holder(base.first(text)) == owner
            if takes and not _is_astray(move, head.listings[owner]):
                yield move
    for (owner, _), group in taken.items():
        if len(group) >= max(2, min(0.4 * len(set(head.listings[owner].examples)), 10)):
            yield from group


def _is_astray(move: Move, owner: Listing) -> bool:
    """Its many fellows could not keep it from a third skill, so it was never safely the owner's."""
    return move.before not in (None, move.request.skill) and len(owner.examples) >= _MANY_EXAMPLES


def _has_its_words(move: Move) -> bool:
    """Most of the request's subject, and more than the one word that neighbours share."""
    asked, matched = subject(move.request.text), subject(" ".join(move.words))
    return len(matched) >= 0.6 * len(asked) and word_count(matched) > 1


def _moves(
    requests: Iterable[Request],
    old: Iterable[Match | None],
    new: Iterable[Match | None],
    moving: set[str],
) -> Iterator[Move]:
    for request, was, now in zip(requests, old, new, strict=True):
        before, after = holder(was), holder(now)
        # Any change shifts every word's rarity a little, and with it a near-tie between others.
        if before != after and not moving.isdisjoint((before, after)):
            yield Move(request, before, after, now.words if now else ())


def at_risk(requests: Sequence[Request], base: Catalog, head: Catalog) -> Sequence[Request]:
    moving = changed(base, head)
    if not moving:
        return []
    if len(requests) <= NEAREST_REQUESTS * len(moving):
        return requests
    index = Index([Listing(str(n), "", request.text) for n, request in enumerate(requests)])
    chosen = {n for n, request in enumerate(requests) if request.skill in moving}
    for name in moving:
        card = head.listings.get(name) or base.listings[name]
        words = split(" ".join((card.name, *texts(card))))
        chosen.update((-index.scores(words)).argsort(kind="stable")[:NEAREST_REQUESTS].tolist())
    return [requests[n] for n in sorted(chosen)]


def _held_out(catalog: Catalog, requests: Sequence[Request]) -> Iterator[Match | None]:
    """One index serves them all: it has a version of the skill without each of its examples."""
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
