"""The calls in tests/case.json, and what each expects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from skillramp.package import formats
from skillramp.package.documents import read_json

CASES_FILE = "tests/case.json"
KINDS = {
    "normal": "for the usual call",
    "boundary": "for input at the edge of what is allowed",
    "error": "for a call that must fail",
}


@dataclass(frozen=True)
class Reply:
    """What a service answers, recorded so that a case needs no network."""

    url: str
    status: int = 200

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


def read_cases(raw: bytes, file: str) -> list[Case]:
    document = read_json(raw, file)
    return [
        Case(
            name=case.get("name", f"case {index + 1}"),
            kind=case["kind"],
            params=case.get("params", {}),
            expect=case.get("expect", {}),
            line=document.line(index),
        )
        for index, case in enumerate(formats.check(document, "cases"))
    ]
