"""Finds where a new version's result differs from stable's, apart from noise.

Noise is what differs between two runs of stable. It excuses another value of the same type, or
another order, and nothing else: a field that is gone, or a list of another length, still differs.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from skillramp.core.result_paths import ResultPath
from skillramp.core.skill.result import Result

STATUS: ResultPath = ("(status)",)
FILES: ResultPath = ("(files)",)

_ABSENT = object()
_Leaves = dict[ResultPath, tuple[str, ...]]  # an item's single values by path, sorted


def has_same_status(first: Result, second: Result) -> bool:
    return (first.status, first.error_code) == (second.status, second.error_code)


def differences(
    old: Result, new: Result, again: Result | None = None, unordered: set[ResultPath] | None = None
) -> set[ResultPath]:
    """Returns where `new` differs from `old`. A field that only `new` has is no difference.

    `again` is a second run of stable. `unordered` has the lists whose order varied in earlier
    calls, and gains those that vary now: a short list often has the same order twice by chance.
    """
    if not has_same_status(old, new):
        return {STATUS}
    again, unordered = again or old, set() if unordered is None else unordered
    known = len(unordered)
    found = _Walk(unordered).run(old.data, again.data, new.data)
    if found and len(unordered) > known:  # An inner list may have shown this only in a later item.
        found = _Walk(unordered).run(old.data, again.data, new.data)
    if _Walk(set()).run(dict(old.files), dict(again.files), dict(new.files)):
        found.add(FILES)
    return found


class _Walk:
    """Goes through stable's two results and the new one side by side."""

    def __init__(self, unordered: set[ResultPath]) -> None:
        self._unordered = unordered
        self._reshaped: set[ResultPath] = set()
        self._changed: set[ResultPath] = set()
        self._noisy: set[ResultPath] = set()
        self._steady = Counter[ResultPath]()  # the values that stable repeated, less the others

    def run(self, old: Any, again: Any, new: Any) -> set[ResultPath]:
        self._compare(old, again, new, ())
        # Where most items of a list vary in a field, the others were the same only by chance.
        self._noisy.update(path for path, count in self._steady.items() if count < 0)
        return self._reshaped | (self._changed - self._noisy)

    def _compare(self, old: Any, again: Any, new: Any, path: ResultPath) -> None:
        if _shape(new) != _shape(old):
            old, again = again, old
        if _shape(new) != _shape(old):
            self._reshaped.add((*path, None) if type(old) is type(new) is list else path)
        elif isinstance(old, dict):
            self._compare_fields(old, again if isinstance(again, dict) else old, new, path)
        elif isinstance(old, list):
            again = again if isinstance(again, list) else old
            self._compare_items(old, again, new, (*path, None))
        else:
            is_steady = _shape(old) == _shape(again) and old == again
            self._steady[path] += 1 if is_steady else -1
            if is_steady and new != old:
                self._changed.add(path)

    def _compare_fields(
        self, old: dict[str, Any], again: dict[str, Any], new: dict[str, Any], path: ResultPath
    ) -> None:
        names = set(old)
        if names - again.keys() and again.keys() - names and names - new.keys():
            # The keys themselves vary, as ids do, so their values are compared as a list.
            names &= again.keys()
            first, second, third = (
                [value for name, value in each.items() if name not in names]
                for each in (old, again, new)
            )
            if len(third) in (len(first), len(second)):
                pair = (first, second) if len(third) == len(first) else (second, first)
                self._compare_items(*pair, third, (*path, "*"))
            else:
                self._reshaped.add((*path, "*"))
        for name in names:
            others = again.get(name, _ABSENT), new.get(name, _ABSENT)
            self._compare(old[name], *others, (*path, name))

    def _compare_items(
        self, old: list[Any], again: list[Any], new: list[Any], path: ResultPath
    ) -> None:
        if len(again) != len(old):  # Its items have no partners, so only its columns can speak.
            self._noisy.update((*path, *name) for name in _varying(old, again))
            again = old
        if len(old) > 1 and not old == again == new:
            old, again, new = self._in_one_order([old, again, new], path)
        for items in zip(old, again, new, strict=True):
            self._compare(*items, path)

    def _in_one_order(self, lists: list[list[Any]], path: ResultPath) -> list[list[Any]]:
        """Sorts the three lists alike, if stable's order varies."""
        leaves = [[_leaves(item) for item in each] for each in lists]
        old, again, new = map(_columns, leaves)
        steady = [name for name in old if Counter(old[name]) == Counter(again.get(name, ()))]
        if any(old[name] != again[name] for name in steady):
            self._unordered.add(path)
        if path not in self._unordered:
            return lists
        # Items are paired by what all three agree on, so a change shows only at its own path.
        order = sorted(steady, key=lambda name: Counter(old[name]) != Counter(new.get(name, ())))
        keys = [[[item.get(name, ()) for name in order] for item in each] for each in leaves]
        return [
            [items[n] for n in sorted(range(len(items)), key=its_keys.__getitem__)]
            for items, its_keys in zip(lists, keys, strict=True)
        ]


def _shape(value: Any) -> object:
    """Returns what noise does not excuse: a value's type in JSON, and a list's length."""
    if isinstance(value, list):
        return len(value)
    return float if type(value) is int else type(value)


def _varying(first: list[Any], second: list[Any]) -> Iterator[ResultPath]:
    """Yields the fields in which neither list has all the values of the other."""
    one, other = (_columns([_leaves(item) for item in each]) for each in (first, second))
    for name in one.keys() & other.keys():
        values, others = set(one[name]), set(other[name])
        if not (values <= others or others <= values):
            yield name


def _columns(items: list[_Leaves]) -> dict[ResultPath, list[tuple[str, ...]]]:
    """Returns, for each path within the items of a list, the values of the items that have it."""
    columns = defaultdict(list)
    for item in items:
        for name, values in item.items():
            columns[name].append(values)
    return columns


def _leaves(item: Any) -> _Leaves:
    found = defaultdict(list)
    for path, value in places(item):
        if not isinstance(value, dict | list):
            is_whole = isinstance(value, float) and value.is_integer()
            found[path].append(repr(int(value) if is_whole else value))
    return {path: tuple(sorted(values)) for path, values in found.items()}


def places(data: Any, path: ResultPath = ()) -> Iterator[tuple[ResultPath, Any]]:
    """Yields the data and everything inside it, each with its path."""
    yield path, data
    if isinstance(data, dict):
        for name, value in data.items():
            yield from places(value, (*path, name))
    elif isinstance(data, list):
        for item in data:
            yield from places(item, (*path, None))
