import os
import re
import subprocess
import sys
from pathlib import Path

import httpx


def test_the_demo_plays_the_loop_stays_up_and_leaves_nothing(tmp_path):
    mine, home = tmp_path / "mine.db", tmp_path / "home"
    (home / ".codex").mkdir(parents=True)
    (home / ".codex/skillramp.json").write_text('{"follow": ["write-notes"]}')
    with subprocess.Popen(
        [sys.executable, "-m", "skillramp", "demo", "--port", "0"],
        cwd=tmp_path,
        env=os.environ
        | {"SKILLRAMP_DB": f"sqlite:///{mine}", "HOME": str(home), "CODEX_HOME": f"{home}/.codex"},
        stdout=subprocess.PIPE,
        text=True,
    ) as demo:
        try:
            told = ""
            for line in demo.stdout:
                told += line
                if "Ctrl-C" in line:
                    break
            assert "Ctrl-C" in told, told
            root, url = re.search(r"is in (.+), and its catalog at (\S+)", told).groups()
            token = re.search(r"operator token: (\S+)", told)[1]
            report = httpx.get(f"{url}/api/v1/report", headers={"Authorization": f"Bearer {token}"})
            page = httpx.get(f"{url}/rollouts/query_order")
        finally:
            demo.terminate()  # a job in the background inherits an ignored Ctrl-C

    story = (
        "keyword-overlap",
        r"error\[tests\]",
        r"1.1.0 rolled back[^\n]*correct",
        "1.1.1 promoted",
        "promotion by time|proved it safe",
        r"1.1.1 is being re-checked.*raised an alarm[^\n]*correct",
        r"1.1.1 rolled back[^\n]*correct",
        r"1.1.0 awaits approval before any user gets it[^\n]*at place",
        r"write-notes 1.1.0 rolled back[^\n]*correct",
        'correct=false +not met: contains: "## Breaking"',
        r"Added to skills/text/write-notes/tests/evals.json",
        "write-notes 1.2.0, against 1.0.0: worse",
        "convert_currency 1.1.0 runs",
    )
    assert re.search(".*".join(f"({each})" for each in story), told, re.DOTALL), told
    assert "1.1.1 promoted" in page.text
    assert report.json()["deprecated_in_use"] and report.json()["confused"]
    assert demo.returncode == 0
    assert not Path(root).exists()
    assert not mine.exists()
    assert not (home / ".agents").exists()
