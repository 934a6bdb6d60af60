"""A call's result, and how a canary counts it. Sandboxes import it, so it needs no library."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

CallStatus = Literal["success", "needs_confirmation", "needs_input", "failed"]
Outcome = Literal["fine", "refusal", "error", "not_run"]

# A host's own deadline must not hide a version that hangs, and a user who leaves is no error. So a
# cancelled call is a refusal, which counts only against an arm that has more of them.
CANCELLED = "CALL_CANCELLED"
REFUSALS = {
    CANCELLED,
    "MISSING_INPUT",
    "INVALID_INPUT",
    "BIZ_ERROR",
    "PERMISSION_DENIED",
    "PREREQUISITE_MISSING",
}
NOT_RUN = {"NOT_FOUND", "RATE_LIMITED", "UNAVAILABLE"}
CODES = REFUSALS | NOT_RUN | {"TIMEOUT", "DEPENDENCY_ERROR", "INVALID_OUTPUT", "INTERNAL_ERROR"}


class SkillError(Exception):
    """Raise this in a skill to fail with a message that the model may read."""

    def __init__(self, message: str, code: str = "BIZ_ERROR") -> None:
        super().__init__(message)
        self.message = message
        self.code = code


@dataclass(frozen=True)
class Result:
    """How a call ended. `skill` and `version` say which release answered.

    `files` holds the files of the scratch folder that `data` names, by those names.
    """

    status: CallStatus
    data: Any = None
    error_code: str | None = None
    error_message: str | None = None
    version: str | None = None
    skill: str | None = None
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)


def failure(code: str, message: str, data: Any = None) -> Result:
    return Result("needs_input" if code == "MISSING_INPUT" else "failed", data, code, message)


def outcome(status: str, error_code: str | None) -> Outcome:
    if status in ("success", "needs_confirmation"):
        return "fine"
    if status == "needs_input" or error_code in REFUSALS:
        return "refusal"
    return "not_run" if error_code in NOT_RUN else "error"


def envelope(returned: Any, returns: Mapping[str, Any] | None) -> Result:
    """Converts what `run` returned to a Result. It may be plain data or a common envelope.

    `returns` is the outline of the result's schema.
    """
    if not isinstance(returned, dict):
        return Result("success", returned)
    status = returned.get("status")
    asks = status in ("needs_input", "needs_confirmation") and "error_message" in returned
    if asks and not _declares_status(returns):
        code = "MISSING_INPUT" if status == "needs_input" else None
        return Result(
            returned["status"], returned.get("data"), code, str(returned["error_message"])
        )
    if isinstance(returned.get("success"), bool) and returned.keys() & {"data", "error"}:
        succeeded, marks = returned["success"], ["success", "error"]
    elif status in ("success", "error", "failed") and not _declares_status(returns):
        succeeded, marks = status == "success", ["status"]
    else:
        return Result("success", returned)
    if not succeeded:
        marks += ["message", "error", "error_code", "error_message"]
    data = returned.get("data", {name: returned[name] for name in returned if name not in marks})
    return Result("success", data) if succeeded else _failed(returned, data or None)


def _declares_status(returns: Mapping[str, Any] | None) -> bool:
    return "status" in (returns or {}).get("properties", ())


def _failed(returned: dict[str, Any], data: Any) -> Result:
    error = returned.get("error")
    detail = error if isinstance(error, dict) else {"message": error}
    code = returned.get("error_code") or detail.get("code")
    message = returned.get("error_message") or returned.get("message") or detail.get("message")
    code = code if isinstance(code, str) and code else "BIZ_ERROR"
    return failure(code, str(message or "The skill failed."), data)


def texts(data: Any) -> Iterator[str]:
    """Yields every string value in JSON data."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from texts(item)


def map_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {name: map_text(item, change) for name, item in data.items()}
    if isinstance(data, list):
        return [map_text(item, change) for item in data]
    return change(data) if isinstance(data, str) else data
