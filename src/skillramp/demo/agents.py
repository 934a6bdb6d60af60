"""Simulates the demo's conversations. A list of requests replaces the users and the model."""

import random
from collections.abc import Mapping, Sequence

from skillramp.client.client import Client
from skillramp.client.session import Session
from skillramp.demo.sample_skills import SampleSkill

_UNANSWERED = ("Book me a flight to Lisbon", "Reset my password", "今天天气怎么样")


class Agents:
    def __init__(self, clients: Sequence[Client], skills: Mapping[str, SampleSkill]) -> None:
        self._clients = clients
        self._skills = {name: skill for name, skill in skills.items() if skill.asked}
        self._random = random.Random(0)
        self.sessions = 0

    def run_sessions(self, count: int, about: str) -> None:
        """Runs `count` sessions that ask about one skill. Some also ask about another."""
        for client in self._clients:
            client.refresh()
        for _ in range(count):
            self.sessions += 1
            session = self._random.choice(self._clients).session(f"conversation-{self.sessions}")
            self._ask(session, about)
            if self._random.random() < 0.4:
                self._ask(session, self._random.choice(list(self._skills)))
            if self._random.random() < 0.05:
                session.route(self._random.choice(_UNANSWERED))
        for client in self._clients:
            client.flush()

    def _ask(self, session: Session, name: str) -> None:
        request, params, *answers = self._random.choice(self._skills[name].asked)
        if any(card.name == name for card in session.route(request)):
            result = session.call(name, params)
            if answers and result.data:
                session.measure(name, correct=answers[0].items() <= result.data.items())
            if self._random.random() < 0.2:
                session.feedback(name, good=result.status == "success")
