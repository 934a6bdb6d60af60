"""A skill has the files that its type needs, and only files that a release can hold.

A script needs `run.py` or `main.py`, a prompt `prompt.md`, and instructions `SKILL.md`. These are
errors too: a symlink, a submodule, a file or skill over the size limits, names that differ only in
letter case, compiled Python, a Git LFS pointer, a conflict that `import --update` left, and a
folder under `skills/` that has files but no manifest.

It warns on a native program or library, which nobody can read, and on a missing `README.md`.
"""

import unicodedata
from collections.abc import Iterator

from skillramp.core.skill.layout import BadFiles
from skillramp.core.skill.package import missing_file
from skillramp.core.skill.upstream import CONFLICT_SUFFIX, unresolved_conflicts
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault

_NATIVE = (".so", ".dll", ".dylib", ".exe", ".pyd")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def check(change: Change) -> Iterator[Fault]:
    for folder, error in change.head.broken.items():
        if folder in change.paths and isinstance(error, BadFiles):
            yield from (Fault(problem, folder.rpartition("/")[2]) for problem in error.problems)
    for skill in change.skills:
        if problem := missing_file(skill.package):
            yield Fault(problem, skill.name)
        if not skill.package.find("README.md", "SKILL.md"):
            help = "add one that tells people what the skill is for"
            yield skill.fault(message="there is no README.md", help=help, warning=True)
        yield from _check_files(skill)
        for path, line in unresolved_conflicts(skill.package.files).items():
            message = "a conflict with upstream is not resolved"
            help = f"keep the text that you want, and delete the markers or {CONFLICT_SUFFIX} file"
            yield skill.fault_in(path, line, message=message, help=help)


def _check_files(skill: Skill) -> Iterator[Fault]:
    spellings: dict[str, str] = {}
    for path, raw in skill.package.files.items():
        first = spellings.setdefault(unicodedata.normalize("NFC", path).casefold(), path)
        if first != path:
            message = f"{path} and {first} are one file on macOS and Windows"
            yield skill.fault_in(path, 1, message=message, help="rename one of them")
        elif path.lower().endswith((".pyc", ".pyo")):
            message = "compiled Python can be neither read nor measured"
            yield skill.fault_in(path, 1, message=message, help="commit its source instead")
        elif raw.startswith(_LFS_POINTER):
            message = "a release would hold this Git LFS pointer, and not the file"
            yield skill.fault_in(path, 1, message=message, help="commit the file without LFS")
        elif path.lower().endswith(_NATIVE) or raw.startswith(b"\x7fELF"):
            message, help = "nobody can review a native binary", "get it through `dependencies`"
            yield skill.fault_in(path, 1, message=message, help=help, warning=True)
