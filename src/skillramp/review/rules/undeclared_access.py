"""A skill's `access` must declare the network, variables and files that its code uses.

The rule reads the skill's Python, without running it, for network libraries, environment variables,
and files at a fixed place or at a path given as a parameter. It also reads the skill's prose and
scripts for a download that is piped into a shell, which no `access` covers.

This is an aid to a human reviewer. Code can hide what it does; the sandbox enforces `access`.
"""

import re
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
            for found in islice(_PIPED.finditer(text), 10):
                line = text.count("\n", 0, found.start()) + 1
                message = "this runs a download that nobody has reviewed"
                help = "ship the script in the skill, or install a pinned version from a registry"
                yield skill.fault_in(path, line, message=message, help=help)


def _check_code(skill: Skill, path: str, raw: bytes) -> Iterator[Fault]:
    firsts: dict[str, FoundAccess] = {}
    for use in uses(raw, skill.manifest.parameters["properties"]):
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
