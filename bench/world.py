"""Builds large marketplaces and traffic for the benchmarks, through the product's own code."""

import random
import uuid

import msgspec

from skillramp.catalog.ingest import receive
from skillramp.catalog.ingest.checks import decode
from skillramp.core.snapshot import Caller
from tests.support.market import Market

VERBS = ("query", "export", "compare", "archive", "draft", "check", "merge", "plot", "send", "rank")
WORDS = [a + b + c for a in "bdfgklmnprstvz" for b in "aeiou" for c in ("lan", "mor", "tix", "dus")]
AGENT = Caller("agent", "agent", ("commerce",))


def name_of(number):
    return f"{VERBS[number % len(VERBS)]}_{WORDS[number % len(WORDS)]}_{number}"


def write_skill(market, number, version="1.0.0"):
    """Writes a skill of four files in one of a hundred domains. One skill in five is L2."""
    words = random.Random(number).sample(WORDS, 20)
    folder = market.skill(
        name_of(number),
        version,
        domain=f"domain{number % 100}",
        code=f"def run(params):\n    return {{'id': params['id'], 'skill': {number}}}\n",
        tier="L2" if number % 5 == 4 else "L3",
        description=f"Use when the user asks about {' '.join(words[:8])}.",
        keywords=[f"{word} {number}" for word in words[8:11]],
        examples=[" ".join(words[start : start + 3]) for start in (11, 14, 17)],
        parameters={"id": {"type": "string", "required": True, "description": "Which one."}},
    )
    market.write(f"{folder}/README.md", f"# {name_of(number)}\n\n## {version}\n\nFirst release.\n")
    case = {"kind": "normal", "params": {"id": "a"}, "expect": {"data": {"id": "a"}}}
    market.write(f"{folder}/tests/case.json", [case])


def marketplace(root, skills):
    market = Market(root)
    for number in range(skills):
        write_skill(market, number)
    market.commit()
    return market


def calls(names, count, rng, calls_a_session=1):
    """Returns `count` call events, of which one in a hundred is a failure."""
    prefix = f"{rng.getrandbits(32):x}"
    sessions = [f"{rng.getrandbits(32):x}{prefix}" for _ in range(count)]
    return [
        {
            "id": uuid.UUID(int=rng.getrandbits(128)).hex,
            "type": "call",
            "session": sessions[number // calls_a_session],
            "skill": rng.choice(names),
            "duration_ms": rng.lognormvariate(3, 0.5),
        }
        | (
            {"status": "failed", "error_code": "TIMEOUT"}
            if rng.random() < 0.01
            else {"status": "success"}
        )
        for number in range(count)
    ]


def fill(node, names, count, seed=0, calls_a_session=1):
    """Reports `count` calls to a `catalog.node.Node`, without HTTP."""
    rng = random.Random(seed)
    for start in range(0, count, 5000):
        batch = calls(names, min(5000, count - start), rng, calls_a_session)
        raws = [msgspec.Raw(msgspec.json.encode(event)) for event in batch]
        receipt = receive.receive(node.store, node.watcher.current().view, AGENT, decode(raws))
        assert receipt.accepted == len(batch), receipt
