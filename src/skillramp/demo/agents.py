"""Conversations with the demo's agents. A list of requests stands in for users and the model."""

import random
from collections.abc import Mapping, Sequence

from skillramp.client.client import Client
from skillramp.demo.sample_skills import Draft

_UNANSWERED = ("Book me a flight to Lisbon", "Reset my password", "今天天气怎么样")


class Agents:
    def __init__(self, clients: Sequence[Client], cast: Mapping[str, Draft]) -> None:
        self._clients = clients
        self._cast = {name: draft for name, draft in cast.items() if draft.asked}
        self._random = random.Random(0)
        self.sessions = 0

    def talk(self, count: int, about: str) -> None:
        """Each session asks about one skill, and some then about another."""
        for client in self._clients:
            client.refresh()
        for _ in range(count):
            self.sessions += 1
            client = self._random.choice(self._clients)
            self._ask(client, about)
            if self._random.random() < 0.4:
                self._ask(client, self._random.choice(list(self._cast)))
            if self._random.random() < 0.05:
                client.session(self._id).route(self._random.choice(_UNANSWERED))
        for client in self._clients:
            client.flush()

    @property
    def _id(self) -> str:
        return f"conversation-{self.sessions}"

    def _ask(self, client: Client, name: str) -> None:
        request, params = self._random.choice(self._cast[name].asked)
        session = client.session(self._id)
        if any(card.name == name for card in session.route(request)):
            result = session.call(name, params)
            if self._random.random() < 0.2:
                session.feedback(name, good=result.status == "success")
