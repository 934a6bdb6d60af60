"""A temporary marketplace with its skills and server, driven by commands that a person types."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import httpx
import yaml

from skillramp.core.errors import SkillrampError
from skillramp.core.skill.archive import write_files


@dataclass(frozen=True)
class SampleSkill:
    name: str
    domain: str
    manifest: dict[str, Any]
    code: str  # or the text of its SKILL.md
    cases: list[dict[str, Any]]
    asked: list[list[Any]]  # see skills.yaml
    changes: dict[str, str] = field(default_factory=lambda: {"1.0.0": "The first release."})

    @property
    def version(self) -> str:
        return list(self.changes)[-1]

    def files(self) -> dict[str, str]:
        manifest = {"name": self.name, "version": self.version} | self.manifest
        log = "".join(f"\n## {v}\n\n{text}\n" for v, text in reversed(self.changes.items()))
        files = {
            "skill.yaml": yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True),
            "README.md": f"# {self.name}\n\nIt answers from made-up sample data.\n{log}",
        }
        if self.manifest.get("type") == "instructions":
            files["SKILL.md"] = self.code
        else:
            files["run.py"] = self.code
            files["tests/case.json"] = json.dumps(self.cases, indent=2) + "\n"
        return {f"skills/{self.domain}/{self.name}/{path}": text for path, text in files.items()}


def load_sample_skills() -> dict[str, SampleSkill]:
    found = yaml.safe_load((resources.files(__package__) / "skills.yaml").read_bytes())
    return {name: SampleSkill(name, **parts) for name, parts in found.items()}


_SKILLRAMP = (sys.executable, "-m", "skillramp")
_START_S = 30


class Terminal:
    """Runs commands in a new folder."""

    def __init__(self, root: Path, cache: Path, variables: Mapping[str, str] = {}) -> None:
        self.root = root
        root.mkdir(parents=True)
        # The user's own database, server and Git settings must play no part.
        self._env = {k: v for k, v in os.environ.items() if not k.startswith(("SKILLRAMP", "GIT_"))}
        self._env |= {"GIT_CONFIG_GLOBAL": os.devnull, "SKILLRAMP_CACHE": str(cache), **variables}

    def git(self, *args: str) -> None:
        self.run("git", "-c", "user.name=Demo", "-c", "user.email=demo@example.com", *args)

    def skillramp(self, *args: str) -> str:
        return self.run(*_SKILLRAMP, *args).stdout.strip()

    def start(self, *command: str) -> subprocess.Popen[str]:
        """Starts a program that ends when its input does. Ctrl-C does not reach it."""
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command,
            cwd=self.root,
            env=self._env,
            stdin=pipe,
            stdout=pipe,
            text=True,
            process_group=0,
        )

    def run(
        self, *command: str, allowed: tuple[int, ...] = (0,)
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(command, cwd=self.root, env=self._env, capture_output=True, text=True)
        if done.returncode not in allowed:
            raise SkillrampError(f"a step of the demo failed: {done.stderr or done.stdout}".strip())
        return done


class DemoMarketplace(Terminal):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "marketplace", folder / "cache")
        self._log = folder / "serve.log"

    def write(self, files: Mapping[str, str]) -> None:
        write_files(self.root, {path: text.encode() for path, text in files.items()})

    def commit(self, message: str) -> None:
        self.git("add", "--all")
        self.git("commit", "--message", message)

    def check(self, *command: str) -> tuple[bool, str]:
        """Runs `review` or `eval` on this branch. Returns whether it passed, and what it said."""
        done = self.run(*_SKILLRAMP, *command, "--base", "main", allowed=(0, 1))
        return done.returncode == 0, done.stdout.strip()

    @contextmanager
    def serving(self, port: int) -> Iterator[str]:
        """Runs the server, and yields its address once it is ready."""
        command = (*_SKILLRAMP, "serve", "--port", str(port), "--interval", "0.5")
        with (
            self._log.open("wb") as log,
            subprocess.Popen(command, cwd=self.root, env=self._env, stderr=log) as server,
        ):
            try:
                yield self._address(server)
            finally:
                server.terminate()

    def _address(self, server: subprocess.Popen[bytes]) -> str:
        deadline = time.monotonic() + _START_S
        while server.poll() is None and time.monotonic() < deadline:
            for line in self._log.read_bytes().splitlines():
                with suppress(ValueError, KeyError, httpx.HTTPError):
                    url = str(json.loads(line)["url"])
                    httpx.get(f"{url}/healthz", trust_env=False).raise_for_status()
                    return url
            time.sleep(0.1)
        said = self._log.read_text().strip().removeprefix("error: ")
        raise SkillrampError(f"the server did not start: {said}")
