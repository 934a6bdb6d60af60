"""What a shadow adds to the median call that the caller sees.

The shadow is paused and resumed in turn, so that the same worker process serves both halves.
"""

import os
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.calls import CODE, CONTRACT, PARAMS
from bench.routing_data import table
from skillramp import Client
from tests.support.market import Market
from tests.support.server import Server

ROUNDS = 21
CALLS = 200
PAUSES_S = {"back to back": 0, "2 ms apart": 0.002}
ROWS_CODE = "def run(params):\n    return {'order_id': '', 'state': '', 'rows': [%s] * 100}\n"
# The new version differs on every call, so each comparison also runs stable again.
SKILLS = {
    "three_fields": (CODE, CODE.replace("shipped", "lost")),
    "hundred_rows": (ROWS_CODE % {"id": 1, "price": 2}, ROWS_CODE % {"id": 1, "price": 3}),
}


def publish(market: Market, server: Server) -> None:
    market.write("rollout/defaults.yaml", {"shadow": {"sessions": 10_000}})
    for name, (old, _) in SKILLS.items():
        market.skill(name, code=old, read_only=True, **CONTRACT)
    market.commit()
    server.start()
    for name, (_, new) in SKILLS.items():
        market.skill(name, "1.1.0", code=new, read_only=True, **CONTRACT)
    server.publish()


def median_call(client: Client, name: str, pause_s: float) -> float:
    session, seconds = client.session("caller"), []
    for _ in range(CALLS):
        started = time.perf_counter()
        assert session.call(name, PARAMS).version == "1.0.0"
        seconds.append(time.perf_counter() - started)
        if pause_s:
            time.sleep(pause_s)
    assert client.flush()  # so that no shadow run is left for the next round
    return median(seconds)


def row(server: Server, operator: str, client: Client, name: str, pace: str) -> list[str]:
    def after(action: str) -> float:
        server.post(f"/api/v1/rollouts/{name}/{action}", operator).raise_for_status()
        assert client.refresh()
        return median_call(client, name, PAUSES_S[pace])

    rounds = [(after("pause"), after("resume")) for _ in range(ROUNDS)]
    assert server.status(name)["shadow"]["differing"]
    times = (f"{median(each) * 1e6:.0f}" for each in zip(*rounds, strict=True))
    return [name, pace, *times, f"{median(shadowed / plain for plain, shadowed in rounds):.2f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SKILLRAMP_CACHE"] = f"{folder}/cache"
        market = Market(Path(folder, "market"))
        server = Server(market, "--interval", "5")
        try:
            publish(market, server)
            operator = server.token("operator", "operator", ())
            with Client(server.url, server.token(), require_sandbox=True) as client:
                rows = [row(server, operator, client, n, pace) for n in SKILLS for pace in PAUSES_S]
        finally:
            server.stop()
    print(f"The median of {ROUNDS} rounds of {CALLS} calls, with and without a shadow in turn.\n")
    table(["Result", "Calls", "Without, µs", "With, µs", "With / without"], rows)


if __name__ == "__main__":
    main()
