"""Recognises a deleted skill and a new one as one skill under a new name."""

from collections.abc import Iterable

from skillramp.package.layout import MANIFEST_FILES
from skillramp.package.package import Package

_ALIKE = 0.5  # the share that Git itself asks of a renamed file


def renamed_from(package: Package, removed: Iterable[Package]) -> Package | None:
    """Returns the deleted skill that shares the most lines with this one, if it is half of them."""
    shares = [(_share(package, old), old) for old in removed]
    share, best = max(shares, key=lambda pair: pair[0], default=(0.0, None))
    return best if share >= _ALIKE else None


def _share(new: Package, old: Package) -> float:
    ours, theirs = _lines(new), _lines(old)
    return len(ours & theirs) / max(len(ours), len(theirs), 1)


def _lines(package: Package) -> set[bytes]:
    """Leaves out the manifest where there are other files: unrelated manifests share many lines."""
    own = [raw for path, raw in package.content.items() if path.lower() not in MANIFEST_FILES]
    lines = (line.strip() for raw in own or package.content.values() for line in raw.splitlines())
    return {line for line in lines if line not in (b"", b"---") and not line.startswith(b"name:")}
