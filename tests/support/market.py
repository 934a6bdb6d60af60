"""A marketplace in a real Git repository."""

import json
import subprocess
from pathlib import Path

import yaml
from click.testing import CliRunner

from skillramp.cli.main import main

WORKS = "def run(params):\n    return {'ok': True}\n"
FAILS = "def run(params):\n    raise RuntimeError('boom')\n"


class Market:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.write(".gitignore", ".skillramp/\n")
        self.write("catalog/catalog.yaml", {"teams": {"commerce": {}, "support": {}, "other": {}}})

    def git(self, *args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        quick = ["-c", "maintenance.auto=false", "-c", "core.fsync=none"]
        done = subprocess.run(
            ["git", *identity, *quick, *args],
            cwd=self.root,
            check=True,
            capture_output=True,
            text=True,
        )
        return done.stdout.strip()

    def write(self, path, content):
        """Bytes and text are written as they are, and data as JSON or YAML by the file's name."""
        if not isinstance(content, str | bytes):
            as_json = path.endswith(".json")
            content = (
                json.dumps(content, indent=1, ensure_ascii=False)
                if as_json
                else yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
            )
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def skill(self, name="query_order", version="1.0.0", *, code=WORKS, domain="shop", **keys):
        """Writes a script skill, L3 unless told otherwise, and returns its folder."""
        folder = f"skills/{domain}/{name}"
        description = f"Use when the user asks to {name.replace('_', ' ')}."
        manifest = {"name": name, "version": version, "description": description}
        self.write(f"{folder}/skill.yaml", manifest | {"tier": "L3", "owner": "commerce"} | keys)
        if code is not None:
            self.write(f"{folder}/run.py", code)
        return folder

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def cli(self, *args, exit_code=0, env=None):
        result = CliRunner().invoke(main, ["-C", str(self.root), *map(str, args)], env=env)
        assert result.exit_code == exit_code, result.output
        assert "has a bug" not in result.output, result.output
        return result

    def json(self, *args, **options):
        return json.loads(self.cli(*args, "--json", **options).stdout)
