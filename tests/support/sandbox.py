"""Chooses a test's sandbox, and runs a program as an ordinary container would."""

import sys

from skillramp import SkillrampError
from skillramp.agent.runtime.sandbox import trial, walls
from tests.support.programs import require, unavailable

# The first version of Landlock leaves the most to seccomp and the broker.
SANDBOXES = ["bubblewrap", "Landlock", "Landlock 1"] if sys.platform == "linux" else ["Seatbelt"]


def use_sandbox(monkeypatch, kind):
    """Makes this process find only one of `SANDBOXES`, or with "none" find none."""
    name, _, abi = kind.partition(" ")
    chosen = [each for each in walls.candidates() if each[0] == name]
    if abi:
        chosen = [(name, lambda: walls.Landlock(int(abi)))]
    monkeypatch.setattr(trial, "candidates", lambda: chosen)
    if kind != "none":
        try:
            trial.find_walls(required=True)
        except SkillrampError as error:
            unavailable(str(error))


def container(temporary, user=0):
    """The words that run a program with no user namespaces, and only one folder to write to."""
    words = [require("bwrap"), "--unshare-user", "--disable-userns", "--uid", str(user)]
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--bind", str(temporary), str(temporary)]
    return [*words, "--die-with-parent", "--setenv", "TMPDIR", str(temporary)]
