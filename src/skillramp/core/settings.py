"""Reads catalog/catalog.yaml: the title, teams and sets, who may read, and what is recorded."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import msgspec

from skillramp.core.errors import InvalidFile
from skillramp.core.formats import validation
from skillramp.core.formats.documents import Document, read_yaml
from skillramp.core.skill.names import key

SETTINGS_FILE = "catalog/catalog.yaml"

_SET_NAME = re.compile(r"\w[\w-]{0,63}")


@dataclass(frozen=True)
class SignInSettings:
    """The OpenID Connect provider. formats/schemas/catalog.json describes each key."""

    issuer: str
    client_id: str
    operators: tuple[str, ...] = ()
    auditors: tuple[str, ...] = ()
    groups_claim: str | tuple[str, ...] = "groups"
    scopes: tuple[str, ...] = ()
    token_days: int = 90
    token_evidence: bool = True


@dataclass(frozen=True)
class Settings:
    title: str = "Skills"
    teams: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    anonymous: Literal["read", "none"] | None = None  # see `admits_visitors`
    forge: Literal["github", "gitlab"] | None = None
    capture: Literal["metadata", "payloads"] = "metadata"
    sign_in: SignInSettings | None = None
    allowed_origins: tuple[str, ...] = ()
    sets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # see core/sets.py
    trace_url: str | None = None

    @property
    def admits_visitors(self) -> bool:
        """Whether a caller with no token may read. `Node.is_exposed` is another reason not to."""
        return self.anonymous == "read" if self.anonymous else self.sign_in is None

    def link_to_trace(self, trace_id: str | None) -> str | None:
        if not (self.trace_url and trace_id):
            return None
        return self.trace_url.replace("{trace_id}", quote(trace_id, safe=""))


def read_settings(raw: bytes | None) -> Settings:
    document = read_yaml(raw or b"", SETTINGS_FILE)
    _join_selectors(document.data)
    data = validation.check(document, "catalog")
    data["sets"] = {name: entries or () for name, entries in data.get("sets", {}).items()}
    _check_set_names(document, data["sets"])
    teams = {name: team or {} for name, team in data.pop("teams", {}).items()}
    if "sign_in" in data:
        data["sign_in"]["issuer"] = data["sign_in"]["issuer"].rstrip("/")
    # A browser sends its origin in lower case, and with no slash at the end.
    origins = [origin.lower().rstrip("/") for origin in data.pop("allowed_origins", ())]
    return msgspec.convert(data | {"teams": teams, "allowed_origins": origins}, Settings)


def _join_selectors(data: Any) -> None:
    """Reads `- tag: review` in a set as it is meant, although YAML makes a mapping of it."""
    keys = data.items() if isinstance(data, dict) else ()
    for sets in (value for name, value in keys if key(name) == "sets" and isinstance(value, dict)):
        for entries in (each for each in sets.values() if isinstance(each, list)):
            for index, entry in enumerate(entries):
                match list(entry.items()) if isinstance(entry, dict) else None:
                    case [(kind, str(word))] if key(kind) in ("domain", "tag"):
                        entries[index] = f"{kind}:{word}"


def _check_set_names(document: Document, names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not _SET_NAME.fullmatch(name):
            message = f"{name!r:.80} is not a set's name"
            help = "use up to 64 letters and digits, with words joined by `-` or `_`, and no `@`"
            raise InvalidFile(document.problem(("sets", name), message, help))
        if (first := seen.setdefault(key(name), name)) != name:
            message = f"{name} and {first} are two spellings of one set"
            raise InvalidFile(document.problem(("sets", name), message, "keep one of them"))


def settings_on_disk(root: Path) -> Settings:
    file = root / SETTINGS_FILE
    return read_settings(file.read_bytes() if file.is_file() else None)
