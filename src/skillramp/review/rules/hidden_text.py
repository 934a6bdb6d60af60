"""A skill must not contain text that a model reads but a human reviewer cannot see.

Bidirectional controls, zero-width characters, tag characters and runs of variation selectors can
hide instructions in any file, also as escapes in the manifest. They pass where writing needs them:
in emoji and flags, between the letters of scripts such as Persian and Hindi, and beside
right-to-left text. A new name fails if it mixes alphabets, or looks like another skill's, as
`query_0rder` does.

This is an aid to a human reviewer: it does not judge what visible text says.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any

from skillramp.core.formats.documents import Place
from skillramp.core.skill.names import key
from skillramp.review.change import Change, Skill
from skillramp.review.finding import Fault

_INVISIBLE = re.compile(
    "[\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f"
    "\ufeff\uffa0\ufff9-\ufffb\U000e0000-\U000e01ef]"
)
_EMOJI = "\u00a9\u00ae\u203c-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff"
_RIGHT_TO_LEFT = "\u05d0-\u05f4\u0620-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_JOINING = f"{_RIGHT_TO_LEFT}\u0900-\u0dff\u1000-\u109f\u1780-\u17ff\u1820-\u18af"
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_FLAGS = ("".join(chr(0xE0000 + ord(c)) for c in code) for code in ("gbeng", "gbsct", "gbwls"))
_NEEDED = re.compile(
    f"(?<=[{_EMOJI}])[\ufe0e\ufe0f]?\u200d(?=[{_EMOJI}])"
    f"|(?<=[{_EMOJI}{_HAN}\u3001\u3002\uff01-\uff1f0-9#*])[\ufe00-\ufe0f]"
    f"|(?<=\U0001f3f4)({'|'.join(_FLAGS)})\U000e007f"
    f"|(?<=[{_HAN}])[\U000e0100-\U000e01ef]"
    f"|(?<=[{_JOINING}])[\u200c\u200d\u180e]|[\u200c\u200d](?=[{_JOINING}])"
    f"|(?<=[{_UNSPACED}])\u200b"
)
_HAS_RIGHT_TO_LEFT = re.compile(f"[{_RIGHT_TO_LEFT}]")
_DIRECTION_MARKS = re.compile("[\u061c\u200e\u200f]")
_DIRECTION_SPANS = re.compile("[\u202a-\u202c\u2066-\u2069]")
_PROSE = (".md", ".txt", ".yaml", ".yml", ".json")
_LOOKS = str.maketrans("0I", "ol")
_HELP = "delete it; where code needs it, write it as an escape"


def check(change: Change) -> Iterator[Fault]:
    new = [skill for skill in change.skills if skill.before is None]
    names = [package.manifest.name for package in change.head.packages.values()] if new else []
    looks: dict[str, list[str]] = {}
    for name in names:
        for look in _looks(name):
            looks.setdefault(look, []).append(name)
    for skill in new:
        yield from _check_name(skill, looks)
    for skill in change.skills:
        yield from list(_check_files(skill)) or _check_escapes(skill)


def _check_files(skill: Skill) -> Iterator[Fault]:
    for path, raw in skill.package.files.items():
        is_prose = path.lower().endswith(_PROSE)
        if raw.isascii() or (b"\0" in raw and not is_prose and not path.endswith(".py")):
            continue
        lines = enumerate(raw.decode("utf-8-sig", "replace").split("\n"), 1)
        found = ((number, what) for number, line in lines if (what := _hidden(line, is_prose)))
        for number, what in islice(found, 10):
            yield skill.fault_in(path, number, message=f"this line holds {what}", help=_HELP)


def _check_escapes(skill: Skill) -> Iterator[Fault]:
    for place, text in _texts(skill.manifest.to_json()):
        if what := _hidden(text, is_prose=True):
            yield skill.fault(*place, message=f"`{place[0]}` holds {what}", help="delete it")


def _texts(data: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Yields every string in JSON data, with its path."""
    if isinstance(data, str):
        yield place, data
    elif isinstance(data, dict | list | tuple):
        for name, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _texts(item, (*place, name))


def _hidden(line: str, is_prose: bool) -> str | None:
    if not _INVISIBLE.search(line):
        return None
    rest = _NEEDED.sub("", line)
    if _HAS_RIGHT_TO_LEFT.search(line):
        rest = _DIRECTION_MARKS.sub("", _DIRECTION_SPANS.sub("", rest) if is_prose else rest)
    if not (found := _INVISIBLE.findall(rest)):
        return None
    first = f"U+{ord(found[0]):04X} {unicodedata.name(found[0], '')}".strip()
    return f"the invisible character {first}" + f", and {len(found) - 1} more" * (len(found) > 1)


def _check_name(skill: Skill, looks: dict[str, list[str]]) -> Iterator[Fault]:
    help = "choose a name in a-z that nobody could take for another"
    alphabets = {unicodedata.name(c, "?").split()[0] for c in skill.name if c.isalpha()}
    if "LATIN" in alphabets and (others := alphabets & {"CYRILLIC", "GREEK", "ARMENIAN"}):
        message = f"the name {skill.name!a} mixes Latin with {min(others).title()} letters"
        yield skill.fault("name", message=message, help=help)
    twins = {name for look in _looks(skill.name) for name in looks.get(look, ())}
    for twin in sorted(name for name in twins if key(name) != key(skill.name)):
        yield skill.fault("name", message=f"the name {skill.name!a} looks like {twin}", help=help)


def _looks(name: str) -> set[str]:
    """Returns the name with look-alike characters made equal. The digit 1 may be l or i."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    joined = re.sub(r"(?<![0-9])[-_ ]|[-_ ](?![0-9])", "", bare.translate(_LOOKS).lower())
    look = key(joined).replace("rn", "m").replace("vv", "w")
    return {look.replace("1", "l"), look.replace("1", "i")}
