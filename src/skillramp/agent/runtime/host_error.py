"""A failure that is the host's own, and so counts neither for nor against a release."""

from skillramp.core.errors import SkillrampError
from skillramp.core.protocol.events import HostCause


class HostError(SkillrampError):
    def __init__(self, cause: HostCause, message: str) -> None:
        super().__init__(message)
        self.cause = cause
