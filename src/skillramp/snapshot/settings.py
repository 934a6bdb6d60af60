"""Reads catalog/catalog.yaml: the title, the teams, who may read, and what is recorded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from skillramp.formats import validation
from skillramp.formats.documents import read_yaml

SETTINGS_FILE = "catalog/catalog.yaml"


@dataclass(frozen=True)
class Settings:
    title: str = "Skills"
    teams: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    anonymous: Literal["read", "none"] = "read"
    forge: Literal["github", "gitlab"] | None = None
    capture: Literal["metadata", "payloads"] = "metadata"


def read_settings(raw: bytes | None) -> Settings:
    data = validation.check(read_yaml(raw or b"", SETTINGS_FILE), "catalog")
    teams = {name: team or {} for name, team in data.pop("teams", {}).items()}
    return Settings(teams=teams, **data)


def settings_on_disk(root: Path) -> Settings:
    file = root / SETTINGS_FILE
    return read_settings(file.read_bytes() if file.is_file() else None)
