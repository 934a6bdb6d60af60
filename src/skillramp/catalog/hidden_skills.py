"""Keeps a release from naming a skill that its reader may not see, such as an L2 fallback.

Review refuses such a release. This is for one that was merged anyway, or whose other skill has
become L2 since. An archive is left as it is, since clients check it against its digest.
"""

import re
from dataclasses import replace

from skillramp.catalog.store.view import View
from skillramp.core.assign import may_see
from skillramp.core.skill.layout import MANIFEST_FILES, SKILL_MD
from skillramp.core.skill.manifest import Manifest
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package, load_package
from skillramp.core.snapshot import Caller

# A key in any of its spellings, and a value that is plain, quoted, or a block on the next line.
_REFERENCE = re.compile(
    rb"""((?:fallback|replaced[-_ ]?by)["']?\s*:(?:\s|#.*\n)*+)"""
    rb"""(?:[>|][-+]?\s+)?(["']?)([^\s"',}]+)\2""",
    re.IGNORECASE,
)


def shown_manifest(view: View, caller: Caller, manifest: Manifest) -> Manifest:
    visible = view.visible(caller)
    return replace(
        manifest,
        requires=tuple(name for name in manifest.requires if key(name) in visible),
        fallback=manifest.fallback if key(manifest.fallback or "") in visible else None,
        replaced_by=manifest.replaced_by if key(manifest.replaced_by or "") in visible else None,
    )


def shown_package(view: View, caller: Caller, package: Package) -> Package:
    """Returns the package with null for each hidden name in its manifest, or else itself."""
    if not (
        hidden := hidden_names(
            view, caller, package.manifest.fallback, package.manifest.replaced_by
        )
    ):
        return package

    def blank(found: re.Match[bytes]) -> bytes:
        return found[1] + b"null" if found[3].decode(errors="replace") in hidden else found[0]

    files = {
        path: _REFERENCE.sub(blank, raw) if path.lower() in (*MANIFEST_FILES, SKILL_MD) else raw
        for path, raw in package.files.items()
    }
    return load_package(package.folder, files, package.executable)


def hidden_names(view: View, caller: Caller, *names: str | None) -> frozenset[str]:
    """Returns those of the names that belong to a skill which the caller may not see."""
    named = {name: view.skills.get(key(name)) for name in names if name}
    return frozenset(name for name, skill in named.items() if skill and not may_see(caller, skill))
