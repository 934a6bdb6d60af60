"""`skillramp login` through the browser, after the device flow of RFC 8628."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class LoginRequest(Struct):
    machine: Annotated[str, Meta(max_length=300, description="Names the token")] = ""


class LoginStarted(Struct):
    """A person approves `user_code` at the page /device. Only the caller knows `device_code`."""

    device_code: str
    user_code: str
    expires_in_s: float
    interval_s: float  # between polls


class LoginPoll(Struct):
    device_code: Annotated[str, Meta(max_length=200)]


class LoginOutcome(Struct):
    """Only one answer has the `token`. A login that is unknown or was collected is `expired`."""

    state: Literal["waiting", "approved", "denied", "expired"]
    token: str | None = None
    name: str | None = None  # the token's
