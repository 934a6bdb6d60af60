"""Writes what this release stores, for every later release to open. See test_formats.py.

python -m tests.formats.write tests/formats/NUMBER
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from skillramp.catalog.store.backup import back_up
from skillramp.rollout.plan import plan_on_disk
from tests.support.catalog import Catalog, call, feedback, measure
from tests.support.market import Market

SESSIONS = [f"s{number}" for number in range(12)]
PATHS = [
    *("index", "audit", "tokens", "report", "records?skill=query_order"),
    *(f"{kind}/query_order" for kind in ("skills", "rollouts")),
    *(f"{kind}/find_order" for kind in ("skills", "rollouts")),
    *("rollouts/old_spelling", "rollouts/greet_user", "skills/guide/0.1.0", "installations"),
    *("rollouts/query_order/sessions", "failures/guide", "rollouts/guide"),
]
CODE = 'def run(params):\n    return {"state": "shipped"}\n'
CASES = [{"kind": "normal", "params": {"order_id": "A1"}, "expect": {"data": {"state": "shipped"}}}]
FILES = {
    "catalog/catalog.yaml": {
        "title": "Acme 技能",
        "teams": {
            "commerce": {"github": "@acme/commerce", "gitlab": "@acme/shop", "groups": ["eng"]},
            "support": {},
        },
        "capture": "payloads",
        "forge": "github",
        "sign_in": {
            "issuer": "https://id.example.com",
            "client_id": "skills",
            "auditors": ["sec"],
            "groups_claim": ["hd", "realm_access.roles"],
        },
        "trace_url": "https://traces.example.com/{trace_id}",
        "sets": {"backend": ["query_order", "domain:text"]},
        "allowed_origins": ["https://app.example.com"],
    },
    "review/policy.yaml": {
        "naming": "verb_first",
        "coverage": {"L2": 70},
        "evals": {"agent": "claude", "judge": "codex", "required": ["L3"]},
        "exceptions": [
            {"rule": "naming", "skills": ["guide"], "reason": "Old.", "expires": "2099-01-01"}
        ],
    },
    "review/routing_cases.yaml": [{"request": "query my order", "skill": "query_order"}],
    "rollout/defaults.yaml": {"window": "1m", "margin": 0.05, "deadline": "7d"},
    "rollout/query_order.yaml": {
        "steps": [{"percent": 50, "hold": "1h", "approve": True}],
        "always_canary": ["support"],
        "reporters": ["commerce"],
        "measures": {
            "correct": {"better": "higher"},
            "cost": {"better": "lower", "tolerance": 0.5, "per_session": "sum"},
            "tool_errors": "ignore",
        },
        "promote_after": "never",
        "watch": "10d",
    },
    "rollout/guide.yaml": {
        "judge": {"checks": [{"not_matches": "TODO"}], "expectations": ["Brief."], "sample": 0.5},
        "window": "5m",
    },
    "rollout/greet_user.yaml": {"steps": [{"percent": 50}], "promote_after": "1m"},
    "rollout/old_spelling.yaml": {
        "shadow": {"sessions": 5, "ignore": ["at"]},
        "steps": [{"percent": 0, "hold": "1h"}, {"percent": 50}],
    },
    "skills/text/guide/.upstream.json": {"source": "https://example.com/s.git", "commit": "a" * 40},
    "skills/text/guide/tests/evals.json": {
        "evals": [
            {"id": 1, "prompt": "Say hello.", "checks": [{"contains": "hello"}]},
            {"id": 2, "prompt": "Sum up.", "expectations": ["Too long."], "from_feedback": True},
        ]
    },
    "skills/shop/query_order/tests/case.json": CASES,
    "skills/shop/greet_user/prompt.md": "Greet the user.\n",
    "skills/text/guide/SKILL.md": "---\nname: guide\ndescription: Use for style.\n---\nBe brief.\n",
    "skills/text/guide/skill.yaml": {
        "tier": "L3",
        "owner": "support",
        "access": {"agent": ["tools"]},
    },
    "skills/shop/old_spelling/main.py": CODE,
    "skills/shop/old_spelling/skill.yaml": {
        "skill_id": "old_spelling",
        "name": "旧写法",
        "version": "2.0.0",
        "description": "Use for old orders.",
        "visibility": "team",
        "read_only": True,
        "owner_department": "commerce",
        "input_schema": {"day": {"type": "str", "format": "YYYY-MM-DD", "required": True}},
    },
}


def answers(catalog, paths=PATHS):
    found = {path: catalog.get(f"/api/v1/{path}", "operator").json for path in paths}
    for answer in found.values():  # a later release may choose other words
        for sentence in ("reason", "next", "notes", "reason_code", "next_code", "note_codes"):
            answer.pop(sentence, None)
    return found | {session: catalog.resolve(session) for session in SESSIONS}


def plan(root):
    found = vars(plan_on_disk(root, "query_order"))
    return json.loads(json.dumps(found, default=vars))


def history(catalog):
    """Every type of skill, a watch, a re-check, a yank, a shadow, a live canary, and a freeze."""
    market = catalog.market
    for path, content in FILES.items():
        market.write(path, content)
    market.skill("greet_user", code=None, type="prompt")
    market.skill("track_parcel", code=None, type="service", service={"url": "https://example.com/"})
    steps = [{"id": "found", "skill": "find_order"}]
    market.skill("check_order", code=None, type="workflow", steps=steps)
    for version in ("1.0.0", "1.1.0"):
        order_id = {"type": "string", "required": True}
        market.skill(version=version, code=CODE, parameters={"order_id": order_id})
        market.skill("find_order", version, code=CODE)
        catalog.publish()
    catalog.steer("promote", "find_order")
    catalog.post("/api/v1/skills/find_order/1.0.0/yank", "operator", reason="It leaks.")
    calls = (call(each, duration_ms=5, params={"order_id": "A1"}) for each in SESSIONS)
    catalog.report(*calls, call("s0", code="BIZ_ERROR", trace_id="a" * 32), feedback("s1", False))
    catalog.report(*(measure(each, correct=True, cost=0.5, steps=3) for each in SESSIONS))
    manifest = "skills/shop/old_spelling/skill.yaml"
    market.write(manifest, FILES[manifest] | {"version": "2.1.0"})
    catalog.publish()
    compared = {"id": "c", "type": "shadow", "session": "s0", "skill": "old_spelling"}
    assert catalog.report(compared | {"version": "2.1.0", "paths": ["state"]})["accepted"] == 1
    held = [{"name": "find_order", "version": "1.1.0"}]
    catalog.post("/api/v1/installations", "agent", folder="laptop", skills=held)
    catalog.report(*(measure(each, None, tokens=900) for each in SESSIONS))
    catalog.report(*(call(f"watched{n}", "find_order", duration_ms=7) for n in range(3)))
    market.skill("greet_user", "1.1.0", code=None, type="prompt")
    catalog.publish()
    catalog.report(*(call(f"greeted{n}", "greet_user") for n in range(60)))
    catalog.tick(120)
    catalog.report(*(call(f"broken{n}", "greet_user", "TIMEOUT") for n in range(5)))
    catalog.tick(1)
    assert catalog.status("greet_user")["state"] == "rechecking"
    shared = {"session": "s1", "version": "0.1.0", "prompt": "Sum up.", "reason": "Too long."}
    catalog.post("/api/v1/failures/guide", "agent", **shared)
    catalog.post("/api/v1/keys/claim", "agent", key="refund", holder="first", checksum="0001")
    catalog.steer("set", percent=1)
    catalog.post("/api/v1/freeze", "operator", reason="A holiday.", until=catalog.clock.now + 3600)


def write(folder, scratch):
    market = Market(scratch / "market")
    (market.root / ".skillramp").mkdir()
    catalog = Catalog(market, f"sqlite:///{market.root}/.skillramp/catalog.db")
    history(catalog)
    shutil.copytree(
        market.root, folder / "market", ignore=shutil.ignore_patterns(".git*", ".skillramp")
    )
    recorded = {"now": catalog.clock.now, "tokens": catalog.secrets, "plan": plan(market.root)}
    answers(catalog)  # so that each token's last use is now
    recorded["answers"] = answers(catalog)
    text = json.dumps(recorded, indent=1, ensure_ascii=False)
    (folder / "recorded.json").write_text(f"{text}\n", encoding="utf-8")
    catalog.node.token_use.save()
    back_up(catalog.store, folder / "catalog.db")
    market.cli("install", *(each["name"] for each in recorded["answers"]["index"]["skills"]))
    shutil.copy(market.root / "skillramp.lock", folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(sys.argv[1]), Path(scratch))
