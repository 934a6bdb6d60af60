"""Turns a recorded request into a routing case."""

import json
from pathlib import Path

import yaml

from skillramp.errors import InvalidFile, Refused
from skillramp.formats.documents import read_text
from skillramp.routing.cases import ROUTING_CASES_FILE, read_routing_cases


def keep_case(root: Path, request: str, skill: str | None) -> None:
    """Appends a line, so that the file's comments and layout stay."""
    file = root / ROUTING_CASES_FILE
    raw = file.read_bytes() if file.exists() else b""
    before = read_routing_cases(raw)
    if known := next((case for case in before if case.request == request.strip()), None):
        raise Refused(f"{ROUTING_CASES_FILE}:{known.line}: this request is already a case")
    case = {"request": request.strip(), "skill": skill}
    line = "- " + yaml.safe_dump(
        case, default_flow_style=True, allow_unicode=True, width=len(json.dumps(case)) + 80
    )
    text = read_text(raw, ROUTING_CASES_FILE).rstrip()
    text = text if before else text.removesuffix("[]").rstrip()
    after = f"{text}\n{line}".lstrip("\n").replace("\r\n", "\n")
    try:
        fits = len(read_routing_cases(after.encode())) == len(before) + 1
    except InvalidFile:
        fits = False
    if not fits:
        raise Refused(f"{ROUTING_CASES_FILE} is not a plain list, so add this by hand:\n{line}")
    file.parent.mkdir(exist_ok=True)
    file.write_text(after, "utf-8", newline="\r\n" if b"\r" in raw else "\n")
