"""An author whose skills pass review, until a test changes one thing."""

import json
from datetime import date

from skillramp.review.load_change import load_change
from skillramp.review.rules import load_rules, run_rules

TODAY = date(2030, 6, 15)
FOLDER = "skills/shop/query_order"
CODE = """\
import skillramp


def run(params):
    if not params["order_id"].startswith("A"):
        raise skillramp.SkillError("No such order.")
    return {"state": "shipped"}
"""
CASES = [
    {"kind": "normal", "params": {"order_id": "A1001"}, "expect": {"data": {"state": "shipped"}}},
    {"kind": "boundary", "params": {"order_id": "A"}, "expect": {"status": "success"}},
    {"kind": "error", "params": {"order_id": "B1"}, "expect": {"error_code": "BIZ_ERROR"}},
]
ORDER_ID = {"type": "string", "required": True, "description": "The order number."}
L2 = {
    "tier": "L2",
    "description": "Use when the user asks where one order is or what it cost.",
    "keywords": ["order status", "tracking number"],
    "examples": ["Where is order A1001?", "Has my order shipped?", "What did my order cost?"],
    "parameters": {"order_id": ORDER_ID},
}
L3 = L2 | {
    "tier": "L3",
    "not_for": "Statistics over many orders.",
    "examples": [f"Where is order A100{n}?" for n in range(10)],
    "counter_examples": ["Will it rain tomorrow?", "Translate this poem", "Play some jazz"],
    "returns": {"type": "object", "required": ["state"]},
    "timeout_ms": 3000,
    "idempotent": True,
}


class Author:
    def __init__(self, market):
        self.market = market

    def skill(self, name="query_order", version="1.0.0", *, code=CODE, cases=CASES, **keys):
        """An L2 skill, unless `keys` say otherwise. A key given as None is left empty."""
        folder = self.market.skill(name, version, code=code, **(L2 | keys))
        self.market.write(f"{folder}/README.md", f"# {name}\n\n## {version}\n\nFor support.\n")
        if cases is not None:
            self.market.write(f"{folder}/tests/case.json", cases)
        return folder

    def report(self, *rules, base=None, everything=False):
        """A review under these rules alone, which spares most tests from running cases."""
        chosen = [rule for rule in load_rules() if rule.name in rules or not rules]
        with load_change(self.market.root, base, everything=everything) as change:
            return run_rules(change, TODAY, chosen)

    def errors(self, *rules, **options):
        return self._messages("error", rules, options)

    def warnings(self, *rules, **options):
        return self._messages("warning", rules, options)

    def failed_rules(self, *args):
        """The rules that the whole command fails a change under."""
        result = self.market.cli("review", "--format", "json", *args, exit_code=1)
        findings = json.loads(result.stdout)["findings"]
        return {finding["rule"] for finding in findings if finding["severity"] == "error"}

    def _messages(self, severity, rules, options):
        findings = self.report(*rules, **options).findings
        return [finding.message for finding in findings if finding.severity == severity]
