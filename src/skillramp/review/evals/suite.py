"""Reads a skill's evals, and chooses those that judge a change: the base's, and the added ones."""

import difflib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from skillramp.core.checks import Check, make_check, validate_check
from skillramp.core.errors import InvalidFile, Problem
from skillramp.core.formats import validation
from skillramp.core.formats.documents import Document, Place, read_json
from skillramp.core.skill.layout import parents
from skillramp.core.skill.names import key
from skillramp.core.skill.package import Package
from skillramp.review.change import Skill
from skillramp.review.evals.assertions import read_assertion

EVAL_FILES = ("tests/evals.json", "evals/evals.json")

LIST_KEYS = ("evals", "cases", "test_cases")
_SENTENCES = ("expectations", "assertions", "expected_behavior")
# Other tools add keys of their own, so only a near miss of one of these is an error.
_WATCHED_KEYS = ("id", "prompt", "files", "checks", "expected_output", *_SENTENCES)


@dataclass(frozen=True)
class Eval:
    """One task for an agent. Two are equal if they ask and expect the same, whatever their ids."""

    id: int | str = field(compare=False)
    prompt: str
    files: Mapping[str, bytes] = field(default_factory=dict)  # by path in the agent's folder
    expectations: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    should_trigger: bool | None = None  # whether the agent must use the skill, or must not
    file: str = field(default="", compare=False)
    line: int = field(default=1, compare=False)

    def problem(self, message: str, help: str) -> Problem:
        return Problem(self.file, self.line, f"eval {self.id} {message}", help)


@dataclass(frozen=True)
class Suite:
    base: list[Eval]
    head: list[Eval]

    @property
    def dropped(self) -> list[Eval]:
        """The base's evals that the change removes or edits."""
        return [each for each in self.base if each not in self.head]

    @property
    def added(self) -> list[Eval]:
        """The change's new evals. An edited eval keeps its id, and is not one of them."""
        edited = {str(each.id) for each in self.dropped}
        return [each for each in self.head if each not in self.base and str(each.id) not in edited]


def load_suite(skill: Skill) -> Suite:
    """Raises `InvalidFile` only for the change's files, so that a broken base can be repaired."""
    base: list[Eval] = []
    with suppress(InvalidFile):
        base = read_evals(skill.previous) if skill.previous else []
    return Suite(base, read_evals(skill.package))


def changes_only_evals(skill: Skill) -> bool:
    """Returns whether an agent gets the same skill as before, apart from its version number."""
    return skill.previous is not None and _behaviour(skill.previous) == _behaviour(skill.package)


def trigger_evals(skill: Skill) -> list[Eval]:
    """Returns an eval for each of the skill's examples and counter-examples."""
    kinds = (
        ("example", skill.manifest.examples, True),
        ("counter-example", skill.manifest.counter_examples, False),
    )
    return [
        Eval(f"{kind} {number}", request, should_trigger=should_trigger)
        for kind, requests, should_trigger in kinds
        for number, request in enumerate(requests, 1)
    ]


def complaint(reason: str) -> str:
    """Words a user's reason as an expectation. "It is too long" is true of just the bad answers."""
    return (
        f'A user rejected an earlier answer, saying: "{reason.strip()}" This one lacks that fault.'
    )


def _behaviour(package: Package) -> dict[str, bytes]:
    version = package.manifest.version.encode()
    return {
        path: raw.replace(version, b"")
        for path, raw in package.content.items()
        if not path.lower().startswith(("evals/", "changelog.md", "readme.md"))
    }


def read_evals(package: Package) -> list[Eval]:
    """Returns the evals of both files. Raises `InvalidFile`, also for a file that is missing."""
    evals = []
    for path in filter(None, map(package.find, EVAL_FILES)):
        document = _under_evals(read_json(package.files[path], f"{package.folder}/{path}"))
        for index, data in enumerate(validation.check(document, "evals")["evals"]):
            evals.append(_read_eval(package, document, index, data))
    return evals


def _under_evals(document: Document) -> Document:
    """Returns a file that is a bare list, or that calls its list `cases`, in our own shape."""
    data, place = document.data, Place()
    if isinstance(data, dict) and (name := next((n for n in LIST_KEYS if n in data), None)):
        data, place = data[name], (name,)
    elif not isinstance(data, list):
        return document
    depth = len(place)
    lines = {("evals", *at[depth:]): n for at, n in document.lines.items() if at[:depth] == place}
    return Document(document.file, {"evals": data}, lines)


def _read_eval(package: Package, document: Document, index: int, data: dict[str, Any]) -> Eval:
    place = ("evals", index)
    _refuse_misspelled_keys(document, place, data)
    given = {name: value for name, value in data.items() if value is not None}
    if not (prompt := given.get("prompt") or given.get("question") or given.get("query")):
        message = f"evals[{index}].prompt is missing"
        raise InvalidFile(document.problem(place, message, "add it. What a user would type."))
    checks = [
        _read_check(document, (*place, "checks", number), check)
        for number, check in enumerate(given.get("checks", ()))
    ]
    sentences = []
    for name in _SENTENCES:
        listed = given.get(name, [])
        for number, each in enumerate([listed] if isinstance(listed, str) else listed):
            found = read_assertion(document, (*place, name, number), each)
            if isinstance(found, str):
                sentences.append(found)
            else:
                checks += found
    if not sentences and not checks:
        sentences = [given.get("expected_output", "")]
    if given.get("from_feedback"):
        sentences = [complaint(each) for each in sentences if each.strip()]
    if truth := given.get("ground_truth"):
        text = truth if isinstance(truth, str) else json.dumps(truth, ensure_ascii=False)
        sentences.append(f"The outcome agrees in substance with this: {text}")
    if script := given.get("expected_script"):
        sentences.append(f"The agent runs the script {script}")
    files: dict[str, bytes] = {}
    for number, listed in enumerate(given.get("files", ())):
        for path, raw in _read_files(package, document, (*place, "files", number), listed):
            # A short name gives way to a file or folder that already has it.
            if not any(path in parents(other) or other in parents(path) for other in files):
                files.setdefault(path, raw)
    return Eval(
        id=given.get("id", index + 1),
        prompt=prompt,
        files=files,
        expectations=tuple(filter(None, map(str.strip, sentences))),
        checks=tuple(checks),
        should_trigger=_should_trigger(package, data),
        file=document.file,
        line=document.line(*place),
    )


def _should_trigger(package: Package, data: dict[str, Any]) -> bool | None:
    """An `expected_skill` that names another skill is not tested, as that one is not installed."""
    if "expected_skill" not in data:
        return data.get("should_trigger")
    if not data["expected_skill"]:
        return False
    return key(data["expected_skill"]) == key(package.manifest.name) or None


def _refuse_misspelled_keys(document: Document, place: Place, data: dict[str, Any]) -> None:
    known = list(validation.schema("evals")["properties"]["evals"]["items"]["properties"])
    for name in (name for name in data if name not in known):
        if difflib.get_close_matches(name[:100].lower(), _WATCHED_KEYS, cutoff=0.85):
            raise InvalidFile(validation.unknown_key(document, (*place, name), known))


def _read_check(document: Document, place: Place, data: dict[str, str]) -> Check:
    validate_check(check := make_check(data), document, place)
    return check


def _read_files(
    package: Package, document: Document, place: Place, listed: str
) -> Iterator[tuple[str, bytes]]:
    """Yields each file under its path and under its short name, since prompts use either."""
    listed = listed.removeprefix("./").rstrip("/")
    beside = f"{document.file.split('/')[-2]}/{listed}"
    for name in (listed, beside):
        found = [
            path
            for path in package.files
            if name in (path, *parents(path)) and path.lower() not in EVAL_FILES
        ]
        for path in found:
            rest = path.removeprefix(name)
            yield listed + rest, package.files[path]
            yield listed.rpartition("/")[2] + rest, package.files[path]
        if found:
            return
    message = f"the skill has no file {listed!r:.80} that the agent may see"
    help = "give a path from the skill's folder, such as tests/input.txt, and commit that file"
    raise InvalidFile(document.problem(place, message, help))
