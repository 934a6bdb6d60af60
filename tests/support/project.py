"""A folder that is no marketplace, in which someone runs `skillramp install`."""

import json
import re
from pathlib import Path

from click.testing import CliRunner

from skillramp.cli.main import main

REPOSITORY = Path(__file__).parents[2]


def tree(folder):
    """Every file's bytes, and None for every folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def documented(language, holding):
    """The one block of the manual that holds this text."""
    manual = "".join(page.read_text("utf-8") for page in REPOSITORY.glob("docs/**/*.md"))
    blocks = re.findall(rf"^```{language}\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    [block] = (each for each in blocks if holding in each)
    return block


class Project:
    def __init__(self, root, env):
        self.root, self.env = root, env
        self.skills, self.lock = root / ".agents/skills", root / "skillramp.lock"
        root.mkdir()

    def install(self, *args, exit_code=0, **env):
        command = ["-C", self.root, "install", *args]
        result = CliRunner().invoke(main, list(map(str, command)), env=self.env | env)
        assert result.exit_code == exit_code, result.output
        assert "has a bug" not in result.output, result.output
        return result

    def refused(self, *args, exit_code=1, **env):
        """The message of an install that must change nothing."""
        before = tree(self.root)
        message = self.install(*args, exit_code=exit_code, **env).stderr
        assert tree(self.root) == before
        return message

    def version(self, name="query_order"):
        locked = json.loads(self.lock.read_bytes())["skills"][name]["version"]
        folder = self.skills / name.replace("_", "-")
        if (beside := folder / ".skillramp-version").exists():
            assert locked in beside.read_text().split()
        else:
            assert f'"{locked}"' in (folder / "SKILL.md").read_text()
        return locked
