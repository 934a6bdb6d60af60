"""An agent's host on a working tree, with a clock that the test moves."""

import textwrap
from functools import partial

from skillramp import Client
from skillramp.agent.runtime.calls import Runtime
from tests.support.catalog import Clock

ECHO = "def run(params):\n    return params\n"


class Agent:
    def __init__(self, market, monkeypatch):
        self.market, self.clock, self.clients = market, Clock(), []
        self.folder = market.root.parent / "granted"
        self.folder.mkdir()
        monkeypatch.setattr(
            "skillramp.agent.client.client.Runtime", partial(Runtime, clock=self.clock)
        )

    def skill(self, code=ECHO, name="do_it", **keys):
        return self.market.skill(name, code=code and textwrap.dedent(code), **keys)

    def client(self, **options):
        self.clients.append(Client.local(self.market.root, **{"folders": [self.folder]} | options))
        return self.clients[-1]

    def session(self, **options):
        return self.client(**options).session("a")

    def call(self, code=ECHO, params=None, **keys):
        """Writes a skill, and calls it once."""
        self.skill(code, **keys)
        return self.session().call("do_it", params)

    def counted(self, then="return {}", name="do_it", **keys):
        """A skill whose runs `self.runs` counts."""
        code = f"""
            import time
            from skillramp import SkillError
            def run(params):
                with open({name!r}, "a") as marks:
                    marks.write("x")
                    runs = marks.tell()
                {then}
            """
        return self.skill(code, name, access={"files": "write"}, **keys)

    def runs(self, name="do_it"):
        marks = self.folder / name
        return marks.stat().st_size if marks.exists() else 0

    def close(self):
        for client in self.clients:
            client.close()
