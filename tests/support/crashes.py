"""Kills a busy server at random moments, and checks what its database holds after each."""

import random
import signal
import threading
import time
from collections import Counter, defaultdict, deque
from contextlib import closing

import httpx
import msgspec
import sqlalchemy as sa

from skillramp.catalog.controller.evidence import counts_of
from skillramp.catalog.store import tables
from skillramp.catalog.store.database import Store
from skillramp.core.skill.archive import digest_of
from skillramp.rollout.evidence import Counts, SessionEvidence
from tests.support.catalog import call
from tests.support.server import Server, eventually

NAMES = [f"query_{letter}" for letter in "abcdefghijklmnopqrst"]
# With no holds and many steps, nearly every tick decides something.
PLAN = {"steps": [{"percent": p} for p in range(30, 90, 3)], "window": "0", "margin": 0.3}


class Crashes:
    def __init__(self, market, database, seed=0):
        self.market, self.database = market, database
        self.server = Server(market, "--interval", "0.02", env={"SKILLRAMP_DB": database})
        self.acknowledged, self.sent_again = set(), 0
        self._random, self._unsure = random.Random(seed), deque()
        self._committed = set()

    def run(self, kills):
        """Answers how much happened, after a last start has caught up."""
        self.market.write("rollout/defaults.yaml", PLAN)
        self._commit(NAMES, "1.0.0")
        self._token = self.server.token()
        try:
            for number in range(1, kills + 1):
                self._crash(f"1.{number}.0")
                self._check()
            self.server.start()
            while self._unsure:
                assert self._send()
            eventually(lambda: self._check()["releases"] == len(self._committed))
            eventually(lambda: self._send() and self._check()["steps"])
        finally:
            self.server.stop()
        found = self._check()
        assert found["events"] == len(self.acknowledged)
        return found

    def _commit(self, names, version):
        for name in names:
            self.market.skill(name, version)
            self._committed.add((name, version))
        self.market.commit()

    def _crash(self, version):
        self.server.start()
        agent = threading.Thread(target=lambda: all(iter(self._send, False)))
        agent.start()
        time.sleep(self._random.uniform(0.1, 0.4))
        self._commit(self._random.sample(NAMES, 10), version)
        time.sleep(self._random.uniform(0, 0.25))
        self.server.signal(signal.SIGKILL)
        self.server.process.wait()
        agent.join()

    def _send(self):
        """As a client does: a batch with no answer is sent again."""
        self.sent_again += bool(self._unsure)
        if not self._unsure:
            sessions = (f"{random.getrandbits(48):x}" for _ in range(100))
            self._unsure.append([call(s, NAMES[n % len(NAMES)]) for n, s in enumerate(sessions)])
        try:
            answer = self.server.post("/api/v1/events", self._token, events=self._unsure[0])
        except httpx.TransportError:
            return False
        if answer.is_success:
            self.acknowledged.update(event["id"] for event in self._unsure.popleft())
        return answer.is_success

    def _check(self):
        with closing(Store(self.database)) as store, store.read_together() as connection:

            def rows(table, *columns):
                return connection.execute(sa.select(*(table.c[c] for c in columns))).all()

            events = {id for (id,) in rows(tables.events, "id")}
            assert self.acknowledged <= events, "an acknowledged event was lost"
            totals = rows(tables.totals, "metric", "count")
            assert sum(n for metric, n in totals if metric == "outcome") == len(events)
            recounted = defaultdict(Counts)
            for rollout, data in rows(tables.evidence, "rollout", "data"):
                msgspec.json.decode(data, type=SessionEvidence).count(recounted[rollout], {}, 1)
            for rollout, stored in counts_of(connection, recounted).items():
                of_rows = {s: c for s, c in stored.cells.items() if not s.startswith("left_out:")}
                assert recounted[rollout].cells == of_rows

            archives = {digest_of(raw) for (raw,) in rows(tables.archives, "bytes")}
            releases = {
                (s, v): d for s, v, d in rows(tables.releases, "skill", "version", "digest")
            }
            assert set(releases.values()) <= archives and releases.keys() <= self._committed
            for skill, published in rows(tables.skills, "skill", "published"):
                newest = max(int(v.split(".")[1]) for s, v in releases if s == skill)
                assert published["tip"] == f"1.{newest}.0", "a release is half-published"

            audit = rows(tables.audit, "actor", "action", "skill", "version", "text")
            assert sorted((s, v) for _, act, s, v, _ in audit if act == "release") == sorted(
                releases
            )
            steps = Counter(text.partition(":")[0] for by, *_, text in audit if by == "controller")
            assert set(steps.values()) <= {1}, "a step was taken twice"
        return {"events": len(events), "releases": len(releases), "steps": len(steps)}
