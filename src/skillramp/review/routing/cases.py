"""Reads review/routing_cases.yaml: requests that must keep reaching the right skill."""

from dataclasses import dataclass

from skillramp.core.errors import InvalidFile
from skillramp.core.formats import validation
from skillramp.core.formats.documents import read_yaml

ROUTING_CASES_FILE = "review/routing_cases.yaml"


@dataclass(frozen=True)
class RoutingCase:
    request: str
    skill: str | None  # None where nothing should fit
    line: int = 1


def read_routing_cases(raw: bytes | None) -> list[RoutingCase]:
    document = read_yaml(raw or b"", ROUTING_CASES_FILE)
    if document.data == {}:  # how an empty file reads
        return []
    cases = []
    for index, case in enumerate(validation.check(document, "routing_cases")):
        # `check` drops an empty value, so only the key as typed tells null from forgotten.
        if "skill" not in (name.strip().lower() for name in document.data[index]):
            help = "add `skill: NAME`, or `skill: null` where none should fit"
            raise InvalidFile(document.problem((index,), "this request names no skill", help))
        cases.append(RoutingCase(case["request"], case.get("skill"), document.line(index)))
    return cases
