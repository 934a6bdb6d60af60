"""The folder of a followed skill. A marker file in it records what skillramp wrote there."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skillramp.agent.folders.edits import Edits, file_hashes, find_edits

if TYPE_CHECKING:
    from skillramp.core.skill.agent_skill import AgentSkill

MARKER_FILE = ".skillramp-followed.json"
# A folder that ignores itself needs no change to the project's own files, in any clone.
_GITIGNORE = {".gitignore": b"# skillramp replaces this folder for each session.\n*\n"}


class Marker(NamedTuple):
    name: str
    version: str  # empty if only the user's own files are left
    digest: str
    hashes: dict[str, str]


def is_followed(folder: Path) -> bool:
    return (folder / MARKER_FILE).is_file()


def read_marker(folder: Path) -> Marker | None:
    try:
        data = json.loads((folder / MARKER_FILE).read_bytes())
        return Marker(str(data["name"]), str(data["version"]), data["digest"], {**data["hashes"]})
    except (OSError, ValueError, TypeError, KeyError):
        return None


def edits_in(folder: Path, marker: Marker) -> Edits:
    edits = find_edits(folder, marker.hashes)
    return edits._replace(added=[path for path in edits.added if path != MARKER_FILE])


def replace_folder(
    folder: Path, marker: Marker, skill: "AgentSkill | None", keep: list[str]
) -> None:
    """Swaps in a release, or removes the folder's release if `skill` is None.

    The files in `keep` are carried over: a script's output must not hold up a rollback.
    """
    import shutil  # the hook reads markers on every use, and seldom needs these

    from skillramp.core.atomic_replace import Staging
    from skillramp.core.skill.archive import write_files

    files = {**(skill.files if skill else {}), **_GITIGNORE}
    files[MARKER_FILE] = json.dumps(marker._replace(hashes=file_hashes(files))._asdict()).encode()
    with Staging() as staging:
        scratch = staging.beside(folder)
        write_files(scratch, _GITIGNORE)
        if skill or keep:
            write_files(scratch / "new", files, skill.executable if skill else ())
        for path in keep:
            (copy := scratch / "new" / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / path, copy, follow_symlinks=False)
        staging.replace(folder, scratch / "new")
