"""What a shadow adds to the median call that the caller sees."""

import os
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.calls import CODE, CONTRACT, PARAMS
from bench.routing_data import table
from skillramp import Client, Session
from tests.support.market import Market
from tests.support.server import Server

ROUNDS = 15
CALLS = 300
PAUSES_S = {"back to back": 0, "2 ms apart": 0.002}
ROWS_CODE = "def run(params):\n    return {'order_id': '', 'state': '', 'rows': [%s] * 100}\n"
# The new version differs on every call, so each comparison also runs stable again.
RESULTS = {
    "3 fields": (CODE, CODE.replace("shipped", "lost")),
    "100 rows": (ROWS_CODE % {"id": 1, "price": 2}, ROWS_CODE % {"id": 1, "price": 3}),
}


def publish(market: Market, server: Server) -> None:
    """Releases each skill twice: `plain_N` has no rollout, and `shadowed_N` is in its shadow."""
    market.write("rollout/defaults.yaml", {"shadow": {"sessions": 10_000}})
    for number, (old, _) in enumerate(RESULTS.values()):
        for name in (f"plain_{number}", f"shadowed_{number}"):
            market.skill(name, code=old, read_only=True, **CONTRACT)
    market.commit()
    server.start()
    for number, (_, new) in enumerate(RESULTS.values()):
        market.skill(f"shadowed_{number}", "1.1.0", code=new, read_only=True, **CONTRACT)
    server.publish()


def median_call(client: Client, session: Session, name: str, pause_s: float) -> float:
    seconds = []
    for _ in range(CALLS):
        started = time.perf_counter()
        assert session.call(name, PARAMS).version == "1.0.0"
        seconds.append(time.perf_counter() - started)
        if pause_s:
            time.sleep(pause_s)
    assert client.flush()  # so that no shadow run is left for the next round
    return median(seconds)


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SKILLRAMP_CACHE"] = f"{folder}/cache"
        market = Market(Path(folder, "market"))
        server = Server(market, "--interval", "5")
        try:
            publish(market, server)
            with Client(server.url, server.token(), require_sandbox=True) as client:
                for number, result in enumerate(RESULTS):
                    rows += [row(client, number, result, pace) for pace in PAUSES_S]
                    assert server.status(f"shadowed_{number}")["shadow"]["differing"]
        finally:
            server.stop()
    print(f"The median of {ROUNDS} rounds of {CALLS} calls, with and without a shadow in turn.\n")
    table(["Result", "Calls", "Without, µs", "With, µs", "With / without"], rows)


def row(client: Client, number: int, result: str, pace: str) -> list[str]:
    session, names = client.session("caller"), (f"plain_{number}", f"shadowed_{number}")
    rounds = [
        [median_call(client, session, name, PAUSES_S[pace]) for name in names]
        for _ in range(1 + ROUNDS)
    ][1:]
    times = (f"{median(each) * 1e6:.0f}" for each in zip(*rounds, strict=True))
    return [result, pace, *times, f"{median(shadowed / plain for plain, shadowed in rounds):.2f}"]


if __name__ == "__main__":
    main()
