"""A skill's [evals](evals.md) must load, have their files, and be able to fail.

Review only reads them; `skillramp eval` runs them. The tiers that the policy lists under
`evals: {required: [...]}` need at least one.

Removing or editing an eval is an error in a change that also alters the skill, so that a change
cannot weaken its own test. In a pull request of its own it is a warning.

The rule also warns when the instructions lose more than half of their text, and when they refer to
a file that the skill no longer has.
"""

import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote

from skillramp.core.errors import InvalidFile
from skillramp.core.skill.layout import SKILL_MD, parents
from skillramp.core.skill.package import PROMPT_FILE, Package
from skillramp.review.change import Change, Skill
from skillramp.review.evals.grading import can_fail
from skillramp.review.evals.suite import EVAL_FILES, Suite, changes_only_evals, load_suite
from skillramp.review.finding import Fault

_LINK = re.compile(r"\]\(<?([^()\s<>#?]{1,300})")
_PATH = re.compile(r"[\w.-]+(?:/[\w.-]+)*", re.ASCII)
_CODE = re.compile(r"`[^`\n]*`")
_MAX_LINKS = 10


def check(change: Change) -> Iterator[Fault]:
    for skill in change.skills:
        if skill.manifest.status == "disabled":
            continue
        try:
            suite = load_suite(skill)
        except InvalidFile as error:
            yield from map(skill.blame, error.problems)
        else:
            yield from _check_evals(
                skill, suite, skill.manifest.tier in change.policy.evals.required
            )
            yield from _check_dropped(skill, suite)
        yield from _check_length(skill)
        yield from _check_links(skill)


def _check_evals(skill: Skill, suite: Suite, is_required: bool) -> Iterator[Fault]:
    if is_required and not suite.head:
        message = f"{skill.manifest.tier} needs evals, and the skill has none"
        help = f"add {EVAL_FILES[0]} with a prompt, and `checks` or `expectations`"
        yield skill.fault("tier", message=message, help=help)
    seen = set()
    for each in suite.head:
        if not can_fail(each):
            help = "add `checks` or `expectations` that a wrong answer would fail"
            yield skill.blame(each.problem("cannot fail", help))
        if (each.file, str(each.id)) in seen:
            yield skill.blame(each.problem("has the id of an earlier eval", "give it its own"))
        seen.add((each.file, str(each.id)))


def _check_dropped(skill: Skill, suite: Suite) -> Iterator[Fault]:
    allowed = changes_only_evals(skill) or skill.restores
    edited = {str(each.id): each for each in suite.head if each not in suite.base}
    help = (
        "check that this is meant: later changes are no longer tested for it"
        if allowed
        else "do that first, in a pull request of its own: the base's evals judge this change"
    )
    for each in filter(can_fail, suite.dropped):
        if now := edited.get(str(each.id)):
            yield skill.blame(now.problem("is changed", help), warning=allowed)
        else:
            message = f"eval {each.id} is removed: {each.prompt!r:.100}"
            if file := skill.package.find(*EVAL_FILES):
                yield skill.fault_in(file, 1, message=message, help=help, warning=allowed)
            else:
                yield skill.fault(message=message, help=help, warning=allowed)


def _check_length(skill: Skill) -> Iterator[Fault]:
    file = _instructions_file(skill.package)
    if not file or not skill.previous or skill.restores:
        return
    old, new = (len("".join(_instructions(p).split())) for p in (skill.previous, skill.package))
    if 2 * new < old:
        message = f"the instructions lose {100 * (old - new) // old}% of their text"
        help = f"if that is meant, run `skillramp eval {skill.name}` to see that it does no harm"
        yield skill.fault_in(file, 1, message=message, help=help, warning=True)


def _check_links(skill: Skill) -> Iterator[Fault]:
    """Finds Markdown links to no file, and any mention of a file that this change deletes."""
    if not (file := _instructions_file(skill.package)):
        return
    content = skill.package.content
    present = {".", *content, *(folder for path in content for folder in parents(path))}
    deleted = skill.previous.content.keys() - present if skill.previous else set()
    missing: dict[str, int] = {}
    in_block = False
    for number, line in enumerate(
        skill.package.files[file].decode(errors="replace").split("\n"), 1
    ):
        in_block ^= line.lstrip().startswith("```")
        links = [] if in_block else _LINK.findall(_CODE.sub("", line))
        for path in (posixpath.normpath(unquote(link)) for link in links if _is_relative(link)):
            if path not in present:
                missing.setdefault(path, number)
        for word in _PATH.findall(line) if deleted else ():
            parts = word.rstrip(".").split("/")[-10:]
            for path in deleted.intersection("/".join(parts[n:]) for n in range(len(parts))):
                if not any(
                    word.rstrip(".").endswith(other) for other in present if len(other) > len(path)
                ):
                    missing.setdefault(path, number)
    for path, number in list(missing.items())[:_MAX_LINKS]:
        message = f"the instructions refer to {path}, which is not in the release"
        help = "put the file back, or remove the reference; files in tests/ are not released"
        yield skill.fault_in(file, number, message=message, help=help, warning=True)


def _is_relative(link: str) -> bool:
    """Returns whether a link names a file of the skill, and is not a URL or a placeholder."""
    return "." in link.lstrip(".") and not re.search(r"[:{$]|^(/|\.\./)", link)


def _instructions_file(package: Package) -> str | None:
    return package.find(PROMPT_FILE if package.manifest.type == "prompt" else SKILL_MD)


def _instructions(package: Package) -> str:
    prompt = package.manifest.type == "prompt" and package.find(PROMPT_FILE)
    return package.files[prompt].decode(errors="replace") if prompt else package.instructions
