"""A skill that was written for another system is imported, run and reviewed as it is."""

import json

import pytest

MANIFEST = """\
skill_id: count_days
name: 计算天数
version: 1.0.0
description: Use when the user asks how many days into its month a date is.
owner_department: commerce
visibility: private
input_schema:
  type: object
  properties:
    day: {type: string, format: YYYY-MM-DD, required: true}
return_schema:
  success: {type: boolean}
  data: {type: object, required: [days]}
  error: {type: string}
changelog:
  - {version: 1.0.0, changes: 初始版本}
"""
CODE = {
    "function": "def run(params):\n"
    "    return {'success': True, 'data': {'days': int(params['day'][-2:])}, 'error': None}",
    "class": "class Skill:\n    async def run(self, params):\n"
    "        return {'status': 'success', 'days': int(params['day'][-2:])}",
    "marked": "import skillramp\n@skillramp.skill\n"
    "def count(day):\n    return {'days': int(day[-2:])}",
}


@pytest.mark.parametrize("code", CODE.values(), ids=CODE)
def test_it_works_unchanged(market, tmp_path, code):
    (source := tmp_path / "count_days").mkdir()
    (source / "skill.yaml").write_text(MANIFEST, "utf-8")
    (source / "main.py").write_text(code)
    assert market.json("import", source)["imported"] == ["count_days"]
    assert (market.root / "skills/count_days/skill.yaml").read_text("utf-8") == MANIFEST

    def run(exit_code, **params):
        return market.json("run", "count_days", "--params", json.dumps(params), exit_code=exit_code)

    assert run(0, day="2025-01-31")["data"] == {"days": 31}
    assert run(1, day="31 January")["error_code"] == "INVALID_INPUT"
    assert run(1)["error_code"] == "MISSING_INPUT"
    rules = {finding["rule"] for finding in market.json("review")["findings"]}
    assert rules.isdisjoint({"manifest", "changelog"})
