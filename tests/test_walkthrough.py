"""Follows docs/walkthrough.md as its reader would, in one shell and against a real server."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.programs import require
from tests.support.server import free_port

PAGE = Path(__file__).parents[1] / "docs/walkthrough.md"
SECOND_TERMINAL = """\
skillramp serve --port {port} >../serve.log 2>&1 &
trap "kill $!; wait" EXIT
curl -fs --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors -o ../health \\
    127.0.0.1:{port}/healthz
"""


def read(page, port):
    """Returns the page as a shell script, and the lines of output that it shows.

    A block that is neither commands nor output goes to the file that the text named last.
    """
    script, shown, named = [], [], None
    for token in MarkdownIt().parse(page.replace("8700", str(port))):
        for child in token.children or ():
            named = child.content if child.type == "code_inline" else named
        if token.type != "fence":
            continue
        if token.info == "text":
            shown += token.content.splitlines()
        elif token.info != "sh":
            script.append(f"printf %s {shlex.quote(token.content)} >{named}\n")
        elif token.content == "skillramp serve\n":
            script.append(SECOND_TERMINAL.format(port=port))
        else:
            commands = token.content.replace("--share", "--share <<<y")
            script.append(re.sub(r'(?m)(--watch|echo FAIL")$', r"\1 || test $? = 1", commands))
    return "".join(script), shown


def without_counts(text):
    """On a slow machine the rollback comes while the agent still runs, after fewer sessions."""
    return re.sub(r"\d+ of \d+|(?!200)\b\d+(?= sessions)", "N", text)


def test_the_walkthrough_rolls_back_twice_and_prints_what_it_shows(tmp_path):
    require("curl")
    script, shown = read(PAGE.read_text("utf-8"), free_port())
    (settings := tmp_path / "gitconfig").write_text("[user]\nname=Reader\nemail=r@example.com\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=os.environ
        | {"PATH": path, "HOME": str(tmp_path / "home"), "GIT_CONFIG_GLOBAL": str(settings)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert sum("rolled back" in line for line in shown) == 2
    printed = iter(without_counts(done.stdout).splitlines())
    for line in shown:
        assert any(each.startswith(without_counts(line)) for each in printed), (line, done.stdout)
