"""Creates a runnable L1 skill for `skillramp new`."""

import re
from pathlib import Path

from skillramp.authoring.from_function import Draft, from_function
from skillramp.authoring.skill_files import SkillWriter
from skillramp.core import limits
from skillramp.core.errors import Refused
from skillramp.core.skill.layout import SKILLS
from skillramp.core.skill.names import slug
from skillramp.core.skill.package import Package, load_package

_WORDS = r"[a-z0-9]+([_-][a-z0-9]+)*"

_MANIFEST = """\
name: <name>
version: 0.1.0
description: Use when the user asks to <words>.
tier: L1   # L2 offers it to a team's agents and L3 to all; `skillramp review` says what each needs
parameters:
  text: {type: string, default: hello, example: two words, description: The text to work on.}
timeout_ms: 5000
"""
_CODE = """\
from skillramp import SkillError


def run(params):
    words = params["text"].split()
    if not words:
        raise SkillError("The text has no words.")
    return {"words": len(words)}
"""
_CASES = """\
[
  {
    "name": "two words",
    "kind": "normal",
    "params": {"text": "two words"},
    "expect": {"status": "success", "data": {"words": 2}}
  }
]
"""
_SKILL_MD = """\
---
name: <slug>
description: Use when the user asks to <words>.
---

Replace these steps with your own, and change tests/evals.json to match.

1. Do what the user asks.
2. End with a line that starts with "Next step:", and says what the user can do next.
"""
_INSTRUCTIONS_MANIFEST = """\
name: <name>
version: 0.1.0
type: instructions
tier: L1   # L2 offers it to a team's agents and L3 to all; `skillramp review` says what each needs
"""
_EVALS = """\
{
  "evals": [
    {
      "id": 1,
      "prompt": "Please <words>.",
      "checks": [{"contains": "Next step:"}]
    }
  ]
}
"""
_README = """\
# <name>

Say what this skill does, and what it leaves to others.

## 0.1.0

The first version, for its author to try.
"""


def new_skill(
    root: Path, path: str, function: str | None = None, type: str = "script"
) -> tuple[Package, list[str]]:
    """Creates the skill [DOMAIN/]NAME, optionally from FILE:FUNCTION. Returns it and warnings."""
    path = path.removeprefix(f"{SKILLS}/").removesuffix("/")
    name = path.rpartition("/")[2]
    if not re.fullmatch(f"({_WORDS}/)?{_WORDS}", path) or len(name) > limits.SKILL_NAME_CHARS:
        meant = slug(name).replace("-", "_")
        example = (
            meant
            if re.fullmatch(_WORDS, meant) and len(meant) <= limits.SKILL_NAME_CHARS
            else "query_order"
        )
        raise Refused(
            f"{path!r:.80} is not NAME or DOMAIN/NAME: use up to {limits.SKILL_NAME_CHARS} "
            f"lower-case letters and digits, with words joined by `_` or `-`, such as {example}"
        )
    draft = Draft() if function is None else from_function(root, function, name)
    files = _starter(name, type) | draft.files
    package = load_package(f"{SKILLS}/{path}", files)
    SkillWriter(root).add(package.folder, files)
    return package, draft.warnings


def _starter(name: str, type: str) -> dict[str, bytes]:
    words = re.sub("[_-]", " ", name)
    texts = {"skill.yaml": _MANIFEST, "run.py": _CODE, "tests/case.json": _CASES}
    if type == "instructions":
        skill_md = _SKILL_MD.replace("<slug>", name.replace("_", "-"))
        texts = {
            "skill.yaml": _INSTRUCTIONS_MANIFEST,
            "SKILL.md": skill_md,
            "tests/evals.json": _EVALS,
        }
    return {
        path: text.replace("<name>", name).replace("<words>", words).encode()
        for path, text in (texts | {"README.md": _README}).items()
    }
