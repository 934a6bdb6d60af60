"""The demo's skills, as data that the scenario changes and then writes out."""

import json
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import yaml


@dataclass(frozen=True)
class SampleSkill:
    name: str
    domain: str
    manifest: dict[str, Any]
    code: str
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
            "run.py": self.code,
            "README.md": f"# {self.name}\n\nIt answers from made-up sample data.\n{log}",
            "tests/case.json": json.dumps(self.cases, indent=2) + "\n",
        }
        return {f"skills/{self.domain}/{self.name}/{path}": text for path, text in files.items()}


def load_sample_skills() -> dict[str, SampleSkill]:
    found = yaml.safe_load((resources.files("skillramp.demo") / "skills.yaml").read_bytes())
    return {name: SampleSkill(name, **parts) for name, parts in found.items()}
