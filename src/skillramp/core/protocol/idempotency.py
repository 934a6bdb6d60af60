"""How a host claims a write's idempotency key, so that no other host runs that write too."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from skillramp.core.protocol.events import ShortText

_Key = Annotated[ShortText, Meta(description="A hash of the skill's name and the idempotency key")]
_Holder = Annotated[ShortText, Meta(description="A random id, which is new for each attempt")]


class KeyClaim(Struct):
    key: _Key
    holder: _Holder
    checksum: Annotated[ShortText, Meta(description="A short one, of the call's parameters")]


class KeyState(Struct, omit_defaults=True):
    """Only `granted` lets the caller run the write. The other fields describe the first call."""

    state: Literal["granted", "other_parameters", "running", "ended"]
    age_s: float = 0
    ended: Annotated[str | None, Meta(description="Its error code, or else its status")] = None


class KeyEnding(Struct):
    key: _Key
    holder: _Holder
    ended: Annotated[
        ShortText | None,
        Meta(description="The error code or status. Null: it never ran, so is free"),
    ]


class KeyReceipt(Struct):
    recorded: Annotated[bool, Meta(description="False if this holder has no such running call")]
