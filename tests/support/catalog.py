"""The whole catalog in this process, with a clock that the test moves. No thread runs."""

import itertools

from skillramp.catalog.app import create_app
from skillramp.catalog.controller.tick import tick
from skillramp.catalog.node import Node
from skillramp.catalog.store import tokens
from skillramp.catalog.store.database import Store
from skillramp.catalog.store.transaction import editing
from skillramp.catalog.sync.branch import Branch

QUICK_PLAN = {"steps": [{"percent": 50}], "window": "0", "margin": 0.05}

_ids = itertools.count()


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


class Catalog:
    """Callers are tokens' names: `operator`, `agent` (of commerce), None, and any from `token`."""

    def __init__(self, market, url, **options):
        self.market, self.url, self.clock = market, url, Clock()
        self.store = Store(url, self.clock)
        self.node = Node(self.store, Branch(market.root), **options)
        self.app = create_app(self.node)
        self.http = self.app.test_client()
        self.secrets = {}

    def token(self, name, role="agent", teams=(), life_s=None):
        with editing(self.store, "test") as edit:
            self.secrets[name] = tokens.create(edit, name, role, teams, life_s)
        self.node.watcher.expire()
        return name

    def publish(self):
        self.market.commit()
        return self.node.sync()

    def tick(self, after_s=0):
        self.clock.now += after_s
        steps = tick(self.store)
        self.node.watcher.expire()
        return steps

    def request(self, method, path, by=None, *, status=200, headers=None, **options):
        if by in ("operator", "agent") and by not in self.secrets:
            self.token(by, by, ["commerce"] if by == "agent" else [])
        bearer = {"Authorization": f"Bearer {self.secrets.get(by, by)}"} if by else {}
        answer = self.http.open(path, method=method, headers=bearer | (headers or {}), **options)
        assert status is None or answer.status_code == status, answer.text
        return answer

    def get(self, path, by=None, **options):
        return self.request("GET", path, by, **options)

    def post(self, path, by=None, *, status=200, **body):
        return self.request("POST", path, by, status=status, json=body)

    def status(self, name="query_order"):
        return self.get(f"/api/v1/rollouts/{name}", "operator").json

    def steer(self, action, name="query_order", *, status=200, reason="a test", **body):
        path = f"/api/v1/rollouts/{name}/{action}"
        return self.post(path, "operator", status=status, reason=reason, **body).json

    def resolve(self, session, skill="query_order", by="agent", **body):
        return self.post("/api/v1/resolve", by, session=session, skill=skill, **body).json

    def report(self, *events, by="agent"):
        return self.post("/api/v1/events", by, events=list(events)).json


def call(session, skill="query_order", code=None, **fields):
    ended = {"status": "failed", "error_code": code} if code else {"status": "success"}
    return (
        {"id": f"e{next(_ids)}", "type": "call", "session": session, "skill": skill}
        | ended
        | fields
    )


def feedback(session, good, skill="query_order"):
    about = {"session": session, "skill": skill, "good": good}
    return {"id": f"e{next(_ids)}", "type": "feedback"} | about


def measure(session, skill="query_order", **values):
    about = {"session": session, "skill": skill, "values": values}
    return {"id": f"e{next(_ids)}", "type": "measure"} | about
