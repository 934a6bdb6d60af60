"""Reads catalog/catalog.yaml: the title, the teams, who may read, and what is recorded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from skillramp.core.formats import validation
from skillramp.core.formats.documents import read_yaml

SETTINGS_FILE = "catalog/catalog.yaml"


@dataclass(frozen=True)
class SignInSettings:
    """The OpenID Connect provider. formats/schemas/catalog.json describes each key."""

    issuer: str
    client_id: str
    operators: tuple[str, ...] = ()
    auditors: tuple[str, ...] = ()
    groups_claim: str = "groups"
    scopes: tuple[str, ...] = ()
    token_days: int = 90
    token_evidence: bool = True


@dataclass(frozen=True)
class Settings:
    title: str = "Skills"
    teams: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    anonymous: Literal["read", "none"] = "read"
    forge: Literal["github", "gitlab"] | None = None
    capture: Literal["metadata", "payloads"] = "metadata"
    sign_in: SignInSettings | None = None
    allowed_origins: tuple[str, ...] = ()


def read_settings(raw: bytes | None) -> Settings:
    data = validation.check(read_yaml(raw or b"", SETTINGS_FILE), "catalog")
    teams = {name: team or {} for name, team in data.pop("teams", {}).items()}
    if "sign_in" in data:
        data["sign_in"]["issuer"] = data["sign_in"]["issuer"].rstrip("/")
    # A browser sends its origin in lower case, and with no slash at the end.
    origins = [origin.lower().rstrip("/") for origin in data.pop("allowed_origins", ())]
    return msgspec.convert(data | {"teams": teams, "allowed_origins": origins}, Settings)


def settings_on_disk(root: Path) -> Settings:
    file = root / SETTINGS_FILE
    return read_settings(file.read_bytes() if file.is_file() else None)
