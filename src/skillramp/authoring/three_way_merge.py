"""Merges upstream's changes to a skill's files with the local ones. No side's text is dropped."""

import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from skillramp.authoring.skill_edits import CHANGELOG_FILE
from skillramp.package import layout
from skillramp.package.upstream import CONFLICT_SUFFIX, LOCAL_LABEL, UPSTREAM_LABEL

Files = Mapping[str, bytes]


def merge_files(base: Files, ours: Files, theirs: Files) -> tuple[dict[str, bytes], dict[str, str]]:
    """Returns the merged files, and an explanation for each file that has a conflict.

    A conflict in text gets Git's markers. Any other conflict keeps our file as it is, and puts a
    second file beside it.
    """
    merged, conflicts = dict(ours), {}
    # Deletions come first, because upstream may have replaced a file with a folder.
    for path in sorted({*base, *theirs}, key=lambda path: (path in theirs, path)):
        old, own, new = base.get(path), ours.get(path), theirs.get(path)
        if old == new:
            continue
        old, new = _with_line_endings_of(own, old, new)
        is_changelog = path.lower() == CHANGELOG_FILE.lower()
        if new == own:
            continue
        if new is None:
            if own == old:
                del merged[path]
            elif not is_changelog:
                conflicts[path] = "upstream deleted it, and you changed it; yours is kept"
                note = b"Upstream deleted this file. Keep or delete yours, then delete this note.\n"
                merged[path + CONFLICT_SUFFIX] = note
        elif own == old and not _is_blocked(path, merged):
            merged[path] = new
        elif own is not None and b"\0" not in own + new + (old or b""):
            merged[path], is_clean = _merge_text(old or b"", own, new, keep_both=is_changelog)
            if not is_clean:
                conflicts[path] = "you and upstream changed the same lines; both are in the file"
        else:
            beside = (
                path.replace("/", "-") if _is_blocked(path, merged) else path
            ) + CONFLICT_SUFFIX
            merged[beside] = new
            yours = "deleted" if own is None and old is not None else "changed"
            conflicts[path] = f"upstream changed it, and you {yours} it; upstream's is in {beside}"
    return merged, conflicts


def _is_blocked(path: str, files: Files) -> bool:
    """Returns whether a file is in the way of one of the path's folders, or the other way round."""
    is_folder = any(other.startswith(f"{path}/") for other in files)
    return is_folder or not files.keys().isdisjoint(layout.parents(path))


def _with_line_endings_of(own: bytes | None, *others: bytes | None) -> list[bytes | None]:
    """Converts text to our file's line endings, so that an editor's choice is no conflict."""
    if own is None or any(b"\0" in raw for raw in (own, *others) if raw):
        return list(others)
    newline = b"\r\n" if own.count(b"\r\n") * 2 > own.count(b"\n") else b"\n"
    if own == others[0]:
        return list(others)
    return [raw and raw.replace(b"\r\n", b"\n").replace(b"\n", newline) for raw in others]


def _merge_text(base: bytes, ours: bytes, theirs: bytes, *, keep_both: bool) -> tuple[bytes, bool]:
    """Returns the merged text, and whether it is free of conflicts."""
    with tempfile.TemporaryDirectory() as folder:
        for name, raw in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(folder, name).write_bytes(raw)
        labels = ["-L", LOCAL_LABEL, "-L", "last import", "-L", UPSTREAM_LABEL]
        command = ["git", "merge-file", "--stdout", *["--union"] * keep_both, *labels]
        done = subprocess.run([*command, "ours", "base", "theirs"], cwd=folder, capture_output=True)
    # The exit code is the number of conflicts, up to 127.
    if not 0 <= done.returncode <= 127:
        raise OSError(f"git merge-file failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout, done.returncode == 0
