"""A skill's `access` must declare the network, variables and files that its code uses.

The rule reads the skill's Python, without running it, for network libraries, environment variables,
and files at a fixed place or at a path given as a parameter. It also reads the skill's prose and
scripts for a download that is piped into a shell, which no `access` covers. Prose that
forbids such a command passes, and so do a table's cells and a `curl | sh` that fetches nothing.

This is an aid to a human reviewer. Code can hide what it does; the sandbox enforces `access`.
"""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import islice

from skillramp.review.access_scan import FoundAccess, uses
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault

_FETCH = r"\b(curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod|downloadstring)\b"
_SHELL = r"(sudo( -\w+)* )?(/[\w/]+/)?(env )?((ba|da|k|z|fi)?sh|iex|invoke-expression|pwsh)\b"
_PIPED = re.compile(
    rf"({_FETCH}|base64 (-d|--decode))(\\\r?\n|[^\n`]){{0,300}}?(?<!\|)\|[ \t]*(\\\r?\n\s*)?"
    rf"({_SHELL}|(python3?|perl|ruby|node)( -)?(?=[ \t]*([\r\n`\"']|$)))"
    rf"|\b((ba|da|k|z)?sh( -c)?|source|eval|iex) [\"']?[<$]?\(+[^\n]{{0,40}}?{_FETCH}",
    re.IGNORECASE,
)
# The words directly before the command, from the start of their clause. "Never forget to run" and
# "If you do not run" do not forbid it.
_FORBIDS = re.compile(
    r"(?:^|[\n.,;:!(|>#。，；：—-]|\b(?:and|but|so)\b|\d\))[\s*_\W]{0,9}"
    r"(?:(?:please|you|we|agents?) )?[*_]*(?:"
    r"(?:never|(?:do|must|should|shall) ?(?:not|n['’]t)|avoid|instead of|rather than)"
    r"[*_]*(?: ever)?"
    r"(?: (?:run(?:ning)?|us(?:e|ing)|execut(?:e|ing)|pip(?:e|ing)|past(?:e|ing)|suggest|recommend"
    r"|install(?:ing)?(?: \w+)? (?:with|via|by|using)))?"
    r"(?: (?:an? |any )?(?:commands?|anything|something|patterns?) (?:like|such as))?"
    r"|请?(?:不要|切勿|禁止|严禁|请勿|不得|避免)(?:直接)?(?:运行|执行|使用)?"
    r")[*_: ]{0,5}[`\"“']?\Z",
    re.IGNORECASE,
)
# "Never run it without sudo" asks for it to be run.
_CONDITION = re.compile(
    r"(?:[^.\n。]|\.\S){0,100}?(?:\b(?:without|unless|except|until|before|twice|again|more than"
    r"|as root|with sudo)\b|除非|之前)",
    re.IGNORECASE,
)
_SEVERAL_COMMANDS = re.compile(rf"{_FETCH}.+{_FETCH}|[;，。；]|&&|[,.] ", re.IGNORECASE | re.DOTALL)
_FETCHES_NOTHING = re.compile(rf"{_FETCH}[ \t]*\\?\|", re.IGNORECASE)
_FENCE = re.compile(r"^[ \t]*(```|~~~)", re.MULTILINE)
_PROSE = (".md", ".txt", ".rst")
# The sandbox gives these to every skill.
_ALWAYS_SET = {"HOME", "LANG", "PATH", "PWD", "TEMP", "TMP", "TMPDIR", "TZ", "USER"}


def check(change: Change) -> Iterator[Fault]:
    for skill in change.skills:
        files = dict(skill.package.content)
        if readme := skill.package.find("README.md"):
            files[readme] = skill.package.files[readme]
        for path, raw in files.items():
            if path.endswith(".py"):
                yield from _check_code(skill, path, raw)
            text = raw.decode(errors="replace")
            for found in islice(_downloads(text, path.lower().endswith(_PROSE)), 10):
                line = text.count("\n", 0, found.start()) + 1
                message = "this runs a download that nobody has reviewed"
                help = "ship the script in the skill, or install a pinned version from a registry"
                yield skill.fault_in(path, line, message=message, help=help)


def _downloads(text: str, is_prose: bool) -> Iterator[re.Match[str]]:
    fences = [each.start() for each in _FENCE.finditer(text)]
    position = 0
    while found := _PIPED.search(text, position):
        before = text[max(0, found.start() - 300) : found.start()].rpartition("\n")[2]
        after = text[found.end() : found.end() + 300].partition("\n")[0]
        is_code = not is_prose or bisect(fences, found.start()) % 2 == 1
        is_comment = before.lstrip().startswith(("# ", "// "))
        if (is_comment or not is_code) and _is_only_mentioned(before, found[0], after):
            position = found.start() + 1  # a real one may begin inside it
        else:
            position = found.end()
            yield found


def _is_only_mentioned(before: str, command: str, after: str) -> bool:
    """`before` and `after` are the rest of the command's line."""
    if _FETCHES_NOTHING.match(command) and "xargs" not in before:
        return True
    if (
        before.lstrip().startswith("|")
        and before.count("`") % 2 == 0
        and re.match(_FETCH, command, re.I)
    ):
        cell, *others = re.split(r"(?<!\\)\|", command)
        if others and not re.search(r"://|[$<{]|\w\.\w|\bURL\b", cell):
            return True
    is_forbidden = _FORBIDS.search(before) and not _CONDITION.match(after)
    return bool(is_forbidden) and not _SEVERAL_COMMANDS.search(command)


def _check_code(skill: Skill, path: str, raw: bytes) -> Iterator[Fault]:
    firsts: dict[str, FoundAccess] = {}
    for use in uses(raw, skill.manifest.parameter_fields):
        if declaration := _lacking(skill, use):
            firsts.setdefault(declaration, use)
    for declaration, use in firsts.items():
        message = f"the code {use.what}, which `access` does not allow"
        help = f"declare `access: {{{declaration}}}`, or do without it"
        yield skill.fault_in(path, use.line, message=message, help=help)


def _lacking(skill: Skill, use: FoundAccess) -> str | None:
    access = skill.manifest.access
    if use.kind == "network":
        return None if access.network else "network: true"
    if use.kind == "env":
        named = use.variable in {*access.env, *_ALWAYS_SET} if use.variable else access.env
        return None if named else f"env: [{use.variable or 'NAME'}]"
    return None if access.files in (use.kind, "write") else f"files: {use.kind}"
