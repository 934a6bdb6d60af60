import socket

import pytest

from skillramp import Client
from tests.support.server import free_port
from tests.support.wsgi import Listener

CODE = "def run(params, context): return {'by': context.version, **params}"


class Hub:
    """The catalog of this process on a loopback port. It lists its requests, and can go away."""

    def __init__(self, catalog):
        self.catalog, self.port, self.requests, self.clients = catalog, free_port(), [], []
        self.url = f"http://127.0.0.1:{self.port}"
        self.app, self._server = catalog.app, None
        catalog.market.write("rollout/defaults.yaml", {"steps": [{"percent": 50, "hold": "1d"}]})
        self.up()

    def _note(self, environ, start):
        self.requests.append(environ["PATH_INFO"].removeprefix("/api/v1/"))
        return self.app(environ, start)

    def up(self):
        self._server = Listener(self._note, self.port, threaded=False)

    def down(self):
        if self._server:
            self._server.close()
            self._server = None

    def hang(self):
        self.down()
        return socket.create_server(("127.0.0.1", self.port))

    def release(self, version="1.0.0", name="query_order", **keys):
        self.catalog.market.skill(name, version, **{"code": CODE, "parameters": {"n": {}}} | keys)
        self.catalog.publish()
        self.catalog.tick()

    def token(self, team="commerce"):
        if team not in self.catalog.secrets:
            self.catalog.token(team, "agent", [team])
        return self.catalog.secrets[team]

    def client(self, team="commerce"):
        self.clients.append(Client(self.url, self.token(team)))
        return self.clients[-1]

    def events(self, *columns):
        with self.catalog.store.read() as connection:
            query = f"SELECT {', '.join(columns)} FROM events ORDER BY at, rowid"
            return [tuple(row) for row in connection.exec_driver_sql(query)]


@pytest.fixture
def hub(catalog, monkeypatch):
    monkeypatch.setattr("skillramp.agent.client.core.INTERVAL_S", 3600)
    hub = Hub(catalog)
    yield hub
    for client in hub.clients:
        client.close()
    hub.down()
