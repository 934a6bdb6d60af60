"""Finds a SKILL.md whose body is filled with the requests of other skills."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from skillramp.core.routing.terms import body_terms
from skillramp.core.routing.text import fold, phrase, split, word_count, word_of
from skillramp.review.routing.regressions import Request

_MANY = 3
_LONG = 3  # terms in a request
_NEARLY_ALL = 0.8


class _Known(NamedTuple):
    request: Request
    terms: frozenset[str]


class KnownRequests:
    """The requests that the skills are meant to get, indexed so that a body is quick to check."""

    def __init__(self, requests: Iterable[Request]) -> None:
        self._by_term = defaultdict(list)
        self._counts: Counter[str] = Counter()
        self._long_counts: Counter[str] = Counter()
        self._owners = defaultdict(set)
        for request in dict.fromkeys(requests):
            terms = _terms(request.text)
            # Any text may hold a request of one or two words.
            if terms and word_count(split(request.text)) > 2:
                self._by_term[max(sorted(terms), key=len)].append(_Known(request, terms))
                self._counts[request.skill] += 1
                self._long_counts[request.skill] += len(terms) >= _LONG
                self._owners[terms].add(request.skill)

    def stuffed_into(self, body: str, skill: str) -> list[Request]:
        """Returns the other skills' requests that a body holds, if they are too many.

        The router ignores the order of a body's words, so a long request counts without being
        quoted too. An honest neighbour has the words of a few, so then it takes nearly all.
        """
        terms = _terms(body)
        held = [
            known
            for term in sorted(terms & self._by_term.keys())
            for known in self._by_term[term]
            if known.terms <= terms and skill not in self._owners[known.terms]
        ]
        if not held:
            return []
        lines = [f" {' '.join(fold(line))} " for line in body.splitlines()]
        whole = f" {' '.join(''.join(lines).split())} "
        quoted = [known.request for known in held if phrase(known.request.text) in whole]
        claimed = [request for request in quoted if not _is_referred(request, lines)]
        long = [known.request for known in held if len(known.terms) >= _LONG]
        others = self._long_counts.total() - self._long_counts[skill]
        found = {
            *(claimed if len(claimed) >= _MANY else ()),
            *_most_of_a_skills(quoted, self._counts, 2, 0.5),
            *_most_of_a_skills(long, self._long_counts, _MANY, _NEARLY_ALL),
            *(long if len(long) >= max(2 * _MANY, _NEARLY_ALL * others) else ()),
        }
        return sorted(found, key=lambda request: (request.skill, request.text))


def _is_referred(request: Request, lines: list[str]) -> bool:
    """Returns whether a line quotes a request and also names the skill that it is for."""
    quote = phrase(request.text)
    return any(phrase(request.skill) in line.replace(quote, " ") for line in lines if quote in line)


def _most_of_a_skills(
    held: list[Request], totals: Counter[str], least: int, share: float
) -> list[Request]:
    counts = Counter(request.skill for request in held)
    return [each for each in held if counts[each.skill] >= max(least, share * totals[each.skill])]


def _terms(text: str) -> frozenset[str]:
    """Returns the text's terms, without identifiers such as A1001."""
    return frozenset(term for term, _ in body_terms(map(word_of, split(text))) if term.isalpha())
