"""Nothing of a run outlives it, or the command."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.review.evals.notes import AGENT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def leaving_a_child(tmp_path):
    """Returns a command that leaves a child in a session of its own, with no parent."""
    child = f"echo $$ > {tmp_path}/new-$$; mv {tmp_path}/new-$$ {tmp_path}/pid-$$; exec sleep 20"
    return f"(env -i setsid sh -c '{child}' &); until ls {tmp_path}/pid-*; do sleep 0.01; done"


def living(tmp_path):
    pids = [int(file.read_text()) for file in tmp_path.glob("pid-*")]
    assert pids
    return [pid for pid in pids if _runs(pid)]


def _runs(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_a_child_in_a_session_of_its_own_ends_with_its_run(notes, tmp_path):
    notes.evaluate("write-notes", agent=f"{leaving_a_child(tmp_path)}; {AGENT}")
    assert not living(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_agents_and_is_no_verdict(notes, tmp_path, number):
    (scratch := tmp_path / "scratch").mkdir()
    agent = f"{leaving_a_child(tmp_path)}; echo $$ > {tmp_path}/agent-$$; sleep 20"
    process = subprocess.Popen(
        [sys.executable, "-m", "skillramp", "eval", "write-notes", "--agent", agent],
        cwd=notes.market.root,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while len(list(tmp_path.glob("agent-*"))) < 4 and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(number)
    said = process.communicate()[1]
    assert (process.returncode, list(scratch.iterdir())) == (128 + number, [])
    assert not living(tmp_path) and "no verdict" in said
    assert not any(_runs(file.name.removeprefix("agent-")) for file in tmp_path.glob("agent-*"))
