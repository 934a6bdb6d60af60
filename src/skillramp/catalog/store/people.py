"""People who signed in through the identity provider, and what their groups allow.

Only the groups are stored. Teams and roles are looked up at each request, so a change to
catalog.yaml applies at once to everyone who is signed in, and to their tokens.
"""

from collections.abc import Collection
from dataclasses import dataclass

from skillramp.core.settings import Settings
from skillramp.core.snapshot import Caller, Role


@dataclass(frozen=True)
class Person:
    issuer: str
    subject: str  # the provider's permanent id, whereas a name can change or be reused
    name: str
    groups: tuple[str, ...]

    def is_same(self, other: "Person | None") -> bool:
        return other is not None and (self.issuer, self.subject) == (other.issuer, other.subject)

    def teams(self, settings: Settings) -> tuple[str, ...]:
        groups, teams = set(self.groups), sorted(settings.teams.items())
        return tuple(name for name, team in teams if groups.intersection(team.get("groups", ())))

    def roles(self, settings: Settings) -> list[Role]:
        """Returns the roles that this person may give a token, lowest first. Empty: no access."""
        sign_in = settings.sign_in
        if sign_in is None or sign_in.issuer != self.issuer:
            return []
        is_operator = self._is_in(sign_in.operators)
        allowed: dict[Role, bool] = {
            "agent": is_operator or bool(self.teams(settings)),
            "auditor": self._is_in(sign_in.auditors),
            "operator": is_operator,
        }
        return [role for role, is_allowed in allowed.items() if is_allowed]

    def caller(self, settings: Settings) -> Caller:
        """Returns who this person is on the site: their highest role, and all their teams."""
        if not (roles := self.roles(settings)):
            return Caller()
        role = "reader" if roles[-1] == "agent" else roles[-1]
        return Caller(self.name, role, self.teams(settings))

    def _is_in(self, groups: Collection[str]) -> bool:
        return not set(groups).isdisjoint(self.groups)
