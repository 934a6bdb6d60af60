"""Keeps a marketplace's ignore rules, such as `build/`, from hiding imported files."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from skillramp.authoring.skill_files import encoded_like
from skillramp.core.skill.layout import SKILLS, parents
from skillramp.repository.git import Repository

IGNORE_FILE = f"{SKILLS}/.gitignore"
_HEADING = "# Files of imported skills, which another rule would keep out of their releases."


def ignored_paths(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """Returns the paths that Git would not commit, each with the file whose rule says so."""
    asked = b"".join(os.fsencode(path) + b"\0" for path in paths)
    with tempfile.TemporaryDirectory() as empty, Repository(root) as git:
        options = ["-c", "core.fsmonitor=false"]
        if git.ask("rev-parse", "--show-toplevel") is None:
            git.run("init", "-q", "--bare", empty)  # the rules will hold once it is a repository
            options += [f"--git-dir={empty}", "--work-tree=."]
        command = ["git", *options, "check-ignore", "--verbose", "-z", "--stdin"]
        done = subprocess.run(command, cwd=root, input=asked, capture_output=True)
    fields = [os.fsdecode(each) for each in done.stdout.split(b"\0")]
    matches = zip(fields[0::4], fields[2::4], fields[3::4], strict=False)
    return {path: file for file, rule, path in matches if not rule.startswith("!")}


def stop_ignoring(root: Path, paths: Iterable[str]) -> list[str]:
    """Adds exceptions for these files where they need them, and returns what to tell the user.

    The exceptions lie outside the skills, whose files stay as their authors wrote them.
    """
    if not (ignored := ignored_paths(root, paths)):
        return []
    file = root / IGNORE_FILE
    raw = file.read_bytes() if file.is_file() else b""
    lines = raw.decode("utf-8-sig", "surrogateescape").splitlines()
    # Git does not look into an ignored folder, so each folder on the way needs an exception too.
    places = (place for path in sorted(ignored) for place in (*parents(path)[1:], path))
    rules = dict.fromkeys(f"!{_as_pattern(place.removeprefix(SKILLS))}" for place in places)
    kept = [line for line in lines if line not in rules]  # the last rule that matches wins
    text = "\n".join([*kept, *[_HEADING] * (_HEADING not in kept), *rules])
    if not file.is_symlink():  # Git does not read such a one
        file.write_bytes(encoded_like(raw, f"{text}\n"))
    left, messages = ignored_paths(root, ignored), []
    if freed := sorted(ignored.keys() - left.keys()):
        more = f" and {len(freed) - 3:,} more" if len(freed) > 3 else ""
        messages.append(
            f"Git would have ignored {', '.join(freed[:3])}{more}: commit {IGNORE_FILE} too, "
            "which now makes an exception"
        )
    return messages + [
        f"{rule} makes Git ignore {path}, and the release lacks it unless you `git add --force` it"
        for path, rule in left.items()
    ]


def _as_pattern(path: str) -> str:
    return re.sub(r"[*?\[\\]| $", r"\\\g<0>", path)
