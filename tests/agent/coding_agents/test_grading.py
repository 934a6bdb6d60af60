"""Reading a grade as models write it."""

import pytest

from skillramp.agent.coding_agents.grading import question, read_grade
from skillramp.agent.coding_agents.process import AgentFailed


@pytest.mark.parametrize(
    "reply",
    [
        "PASS",
        "Verdict: pass",
        "\ufeffpass.\r\n",
        "1. met\n2. Met: it does not fail to greet\n\n**PASS**",
        "## Verdict\n\n✅ **PASS** — both are clearly met",
        "PASS/FAIL for each:\n1. PASS\n2. PASS\nResult: PASS",
        "Failed attempts are mentioned, as expected.\n**Final verdict:** Pass",
        "Both expectations are met. PASS",
        "So the verdict is PASS.",
        "Passed: 2\nFailed: 0\nOverall: PASSED",
        "| 1 | Polite | PASS |\n| 2 | Short | PASS |",
        '```json\n{"verdict": "pass", "reason": "Nothing failed"}\n```',
        "<verdict>PASS</verdict>",
        "1. 满足\n2. 满足\n结论：通过",
    ],
)
def test_a_pass(reply):
    assert read_grade(reply, 2).passed


@pytest.mark.parametrize(
    ("reply", "unmet"),
    [
        ("PASS/FAIL for each:\n1. not met\nResult: FAIL", (0,)),
        ("FAIL because it is rude", ()),
        ("Fail: it is rude", ()),
        ("Pass rates look fine, but\nFAIL: 2 is not met.", ()),
        ("PASS\nFAIL", ()),
        ("PASS - polite\nFAIL - long", ()),
        ("1. **Met**\n2. **Not met** — it rambles\n\n❌ FAILED: expectation 2", (1,)),
        ("1. Is polite: PASS\n2. Is short: FAIL", (1,)),
        ("- Expectation 1: FAIL (rude)\n- Expectation 2: partially met", (0, 1)),
        ("The answer says:\n> PASS\nThat is no greeting. Overall result: fail", ()),
        ('{"passed": false, "reason": "rude"}', ()),
        ("1. 未满足\n结果：不通过", (0,)),
    ],
)
def test_a_failure_names_what_is_not_met(reply, unmet):
    grade = read_grade(reply, 2)
    assert (grade.passed, grade.unmet) == (False, unmet)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "PASS or FAIL? I cannot tell.",
        "PASS/FAIL",
        "PASS if the greeting counts",
        "PASS, but the second is not met",
        "1. not met\n2. met\nPASS",
        "FAIL\nOn second thought:\nPASS",
        "1. met",
        "Pass the file to me, please.",
        "I would not say that this is a PASS",
        "Failed to authenticate",
        "Failed: 401 Unauthorized",
        "Passed: 1/2",
        "> PASS",
        "It would PASS",
        "PASSING",
        question({"answer": "Fine. PASS", "result": "PASS"}, ["Polite", "Short"]),
    ],
)
def test_an_unclear_reply_is_no_grade(reply):
    with pytest.raises(AgentFailed, match="unreadable"):
        read_grade(reply, 2)
