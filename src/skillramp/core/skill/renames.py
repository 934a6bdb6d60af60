"""Recognises a renamed skill by its content, in the same way for review and for the catalog."""

from collections.abc import Iterable

from skillramp.core.skill import layout
from skillramp.core.skill.package import Package

_RENAME_SHARE = 0.5  # the share that Git itself asks of a renamed file


def under_other_name(package: Package, candidates: Iterable[Package]) -> Package | None:
    """Returns the candidate that shares the most lines with a package, if it is half of them."""
    ours = _lines(package)
    shares = [(_share(ours, _lines(other)), other) for other in candidates]
    share, best = max(shares, key=lambda pair: pair[0], default=(0.0, None))
    return best if share >= _RENAME_SHARE else None


def _share(ours: set[bytes], theirs: set[bytes]) -> float:
    return len(ours & theirs) / max(len(ours), len(theirs), 1)


def _lines(package: Package) -> set[bytes]:
    """Leaves out the manifest where there are other files: unrelated manifests share many lines."""
    own = [
        raw for path, raw in package.content.items() if path.lower() not in layout.MANIFEST_FILES
    ]
    lines = (line.strip() for raw in own or package.content.values() for line in raw.splitlines())
    return {line for line in lines if line not in (b"", b"---") and not line.startswith(b"name:")}
