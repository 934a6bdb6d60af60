"""Expected failures. Each is one clear message; anything else is a bug and keeps its traceback.

An error that the site may show takes a `Reason` as its message, so that it can be translated.
"""

from dataclasses import dataclass


class SkillrampError(Exception):
    """skillramp is unable to do what was asked. A command exits 2."""


class InvalidRequest(SkillrampError):
    """The request itself is malformed. A command exits 2, and the API answers 400."""


class Refused(SkillrampError):
    """The request was understood and declined. A command exits 1, and the API answers 409."""


class NotFound(Refused):
    """It does not exist, or the caller may not know that it does."""


@dataclass(frozen=True)
class Problem:
    """One fault in a user's file: where it is, what it is, and the way out."""

    file: str
    line: int
    message: str
    help: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}\n  help: {self.help}"


class InvalidFile(Refused):
    """A user's file does not load."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems
