"""Reads tests/case.json: the calls that test a skill, and what each expects."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from skillramp.core.errors import InvalidFile
from skillramp.core.formats import validation
from skillramp.core.formats.documents import Document, read_json
from skillramp.core.skill.layout import is_safe_path, parents
from skillramp.core.skill.result import texts

CASES_FILE = "tests/case.json"
KINDS = {
    "normal": "for the usual call",
    "boundary": "for input at the edge of what is allowed",
    "error": "for a call that must fail",
}


@dataclass(frozen=True)
class Reply:
    """A service's recorded response, which lets a case run without the network."""

    url: str = ""
    status: int = 200
    body: Any = ""

    @property
    def fails(self) -> bool:
        return self.status >= 400


@dataclass(frozen=True)
class Case:
    name: str
    kind: Literal["normal", "boundary", "error"]
    params: Mapping[str, Any]
    expect: Mapping[str, Any]
    line: int
    replies: tuple[Reply, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def asserts(self) -> bool:
        """Whether the case can fail. Expecting `{}` or empty text matches every result."""
        return any(value not in ({}, "") for value in self.expect.values())

    @property
    def is_of_its_kind(self) -> bool:
        """Whether `expect` fits `kind`: an error case must expect a failure, for example."""
        status = self.expect.get("status")
        fails = status in ("failed", "needs_input") or "error_code" in self.expect
        if self.kind == "error":
            return fails or status == "needs_confirmation" or "error_message" in self.expect
        return self.kind == "boundary" or not fails

    def scratch_files(self, package_files: Mapping[str, bytes]) -> dict[str, bytes]:
        """Returns the case's `files`, and the files under tests/ that its parameters name."""
        named = {text.removeprefix("./").rstrip("/") for text in texts(dict(self.params))}
        fixtures = {
            path: raw
            for path, raw in package_files.items()
            if path.startswith("tests/") and named.intersection([*parents(path)[1:], path])
        }
        return fixtures | {path: text.encode() for path, text in self.files.items()}


def read_cases(raw: bytes, file: str) -> list[Case]:
    document = read_json(raw, file)
    return [
        Case(
            name=case.get("name", f"case {index + 1}"),
            kind=case["kind"],
            params=case.get("params", {}),
            expect=case.get("expect", {}),
            line=document.line(index),
            replies=tuple(Reply(**reply) for reply in case.get("replies", ())),
            files=_files(document, index, case.get("files", {})),
            env=case.get("env", {}),
        )
        for index, case in enumerate(validation.check(document, "cases"))
    ]


def _files(document: Document, index: int, files: dict[str, str]) -> dict[str, str]:
    for path in files:
        if not is_safe_path(path) or not files.keys().isdisjoint(parents(path)):
            message = f"{path!r:.80} cannot be a file in the scratch folder"
            help = "give a relative path, such as inbox/a.txt, that is not inside another file"
            raise InvalidFile(document.problem((index, "files", path), message, help))
    return files
