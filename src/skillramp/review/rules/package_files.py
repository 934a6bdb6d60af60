"""A skill has the files that its type needs, and only files that a release can hold.

A script needs `run.py` or `main.py`, a prompt `prompt.md`, and instructions `SKILL.md`. These are
errors too: a symlink, a submodule, a file or skill over the size limits, names that differ only in
letter case, compiled Python, a Git LFS pointer, a conflict that `import --update` left, and a
folder under `skills/` that has files but no manifest.

It warns on a native program or library, which nobody can read, and on a missing `README.md`. It
also names each path that leads out of the skill, such as `../../common/terms.md` or
`${CLAUDE_PLUGIN_ROOT}/check.sh`, since no release has that file. A path into another skill of the
marketplace passes, and so does one in a sample of code.
"""

import unicodedata
from collections.abc import Iterator, Mapping
from itertools import islice

from skillramp.core.skill.layout import BadFiles
from skillramp.core.skill.names import folder_name
from skillramp.core.skill.outside_paths import missing_paths
from skillramp.core.skill.package import Package, missing_file
from skillramp.core.skill.upstream import CONFLICT_SUFFIX, unresolved_conflicts
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault

_NATIVE = (".so", ".dll", ".dylib", ".exe", ".pyd")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_MAX_PATHS = 100


def check(change: Change) -> Iterator[Fault]:
    for folder, error in change.head.broken.items():
        if folder in change.paths and isinstance(error, BadFiles):
            yield from (Fault(problem, folder.rpartition("/")[2]) for problem in error.problems)
    beside = {folder_name(name): package for name, package in change.head.packages.items()}
    for skill in change.skills:
        if problem := missing_file(skill.package):
            yield Fault(problem, skill.name)
        if not skill.package.find("README.md", "SKILL.md"):
            help = "add one that tells people what the skill is for"
            yield skill.fault(message="there is no README.md", help=help, warning=True)
        yield from _check_files(skill)
        yield from islice(_check_paths(skill, beside), _MAX_PATHS)
        for path, line in unresolved_conflicts(skill.package.files).items():
            message = "a conflict with upstream is not resolved"
            help = f"keep the text that you want, and delete the markers or {CONFLICT_SUFFIX} file"
            yield skill.fault_in(path, line, message=message, help=help)


def _check_paths(skill: Skill, beside: Mapping[str, Package]) -> Iterator[Fault]:
    help = "if the skill needs that file, put it in the skill's folder and name it from there"
    for each in missing_paths(skill.package, beside):
        if each.certainty != "possible":
            why = "needs a plugin around the skill" if each.needs_plugin else "is outside the skill"
            message = f"{each.written} {why}, so an agent will not find it"
            yield skill.fault_in(each.file, each.line, message=message, help=help, warning=True)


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
