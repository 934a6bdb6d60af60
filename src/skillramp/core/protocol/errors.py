"""The body of every response that reports a failure."""

from msgspec import Struct


class Error(Struct):
    error: str
