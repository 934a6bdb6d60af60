"""The tests rule, on tests/case.json. Each case really runs."""

import shutil
import socket

import pytest

from skillramp.core.skill.result import Result
from skillramp.review.testing.expectations import mismatch
from tests.review.honest import CASES, CODE, FOLDER, ORDER_ID

NORMAL, BOUNDARY, ERROR = CASES


def only_error(author):
    [finding] = [
        f for f in author.report("tests", "test-coverage").findings if f.severity == "error"
    ]
    assert finding.rule == "tests"
    return finding


def starting_with(*lines):
    return CODE.replace("(params):\n", "(params):\n" + "".join(f"    {x}\n" for x in lines))


@pytest.mark.parametrize("kind", ["normal", "boundary", "error"])
def test_a_missing_kind_of_case_fails_only_under_its_rule(author, kind):
    author.skill(cases=[case for case in CASES if case["kind"] != kind])
    assert author.failed_rules() == {"tests"}


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (NORMAL | {"expect": {"data": {"state": "lost"}}}, 'data.state to be "lost", and got "sh'),
        (ERROR | {"expect": {"status": "needs_input"}}, "got failed BIZ_ERROR (No such order.)"),
        (NORMAL | {"expect": {}}, "asserts nothing"),
        (NORMAL | {"expect": {"data": {}, "error_message": ""}}, "asserts nothing"),
        (NORMAL | {"files": {"../out": ""}}, "cannot be a file"),
        (NORMAL | {"kind": "edge"}, "must be one of"),
    ],
)
def test_a_bad_case_is_one_finding_on_its_line(author, case, cause):
    author.skill(cases=[*CASES, case])
    finding = only_error(author)
    assert finding.file == f"{FOLDER}/tests/case.json"
    assert finding.line > 30
    assert cause in finding.message


def test_calling_a_success_an_error_case_does_not_make_it_one(author):
    author.skill(cases=[NORMAL, BOUNDARY, NORMAL | {"kind": "error"}])
    assert only_error(author).message == "L2 needs an error case"


@pytest.mark.parametrize(
    ("wanted", "got", "fits"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1.0, "c": 2}, "d": 3}, True),
        ({"a": 0.3}, {"a": 0.1 + 0.2}, True),
        ([{"a": 1}], [{"a": 1, "b": 2}], True),
        ({"a": None}, {}, False),
        ({"a": 1}, {"a": True}, False),
        ({"a": "1"}, {"a": 1}, False),
        ({"a": []}, {"a": [1]}, False),
        ([1, 2], [2, 1], False),
        (1.5, 10**400, False),
    ],
)
def test_what_contained_means(wanted, got, fits):
    assert (mismatch({"data": wanted}, Result("success", got)) is None) == fits


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero at run.py:5"),
        ("while True: print('x' * 999)", "timed out after 200 ms"),
        ("__import__('time').sleep(0.4)", "timed out after 200 ms"),
        ("__import__('os').fork()", "it forks"),
        ("__import__('os')._exit(0)", "exit code 0"),
    ],
)
def test_a_case_that_goes_wrong_fails_its_skill_and_the_review_goes_on(author, line, cause):
    author.skill(code=starting_with(line), timeout_ms=200)
    author.skill("track_parcel", cases=[NORMAL, BOUNDARY])
    findings = author.report("tests", "test-coverage").findings
    *ours, other = (finding for finding in findings if finding.severity == "error")
    assert {finding.rule for finding in ours} == {"tests"}
    assert cause in ours[0].message
    assert (other.skill, other.message) == ("track_parcel", "L2 needs an error case")


def test_a_case_sees_neither_the_network_nor_the_reviewers_variables(author, anywhere, monkeypatch):
    monkeypatch.setenv("TOKEN", "the reviewer's")
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = starting_with(
            "import os, socket",
            "assert os.environ.get('TOKEN') == (params['order_id'] == 'A' and 'made-up' or None)",
            f"assert socket.socket().connect_ex({server.getsockname()})",
        ).replace("assert socket", "with __import__('contextlib').suppress(OSError): assert socket")
        cases = [NORMAL, BOUNDARY | {"env": {"TOKEN": "made-up"}}, ERROR]
        author.skill(code=code, cases=cases, access={"network": True, "env": ["TOKEN"]})
        assert author.errors("tests") == []
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


FETCHES = """\
import json, urllib.request, skillramp

def run(params):
    try:
        return json.load(urllib.request.urlopen(f"https://shop.invalid/orders/{params['order_id']}"))
    except OSError:
        raise skillramp.SkillError("The shop is down.", "DEPENDENCY_ERROR")
"""
SERVICE = {"url": "{{ env.SHOP }}/orders/{{ order_id }}"}


@pytest.mark.parametrize(
    "keys", [{"code": FETCHES}, {"code": None, "type": "service", "service": SERVICE}]
)
def test_recorded_replies_stand_in_for_a_service(author, anywhere, keys):
    replies = [{"url": "/orders/B", "status": 503}, {"url": "/A1", "body": {"state": "shipped"}}]
    down = {"expect": {"error_code": "DEPENDENCY_ERROR"}}
    cases = [case | {"replies": replies} for case in (NORMAL, BOUNDARY | down, ERROR | down)]
    author.skill(cases=cases, access={"network": True, "env": ["SHOP"]}, **keys)
    assert author.report("tests", "test-coverage").findings == ()


def test_a_case_brings_files_and_starts_without_the_last_ones(author):
    code = "import glob\ndef run(params):\n    return sorted(glob.glob('**/*.*', recursive=True))"
    cases = [
        NORMAL | {"params": {"order_id": "./tests/in/"}, "expect": {"data": ["tests/in/a.pdf"]}},
        BOUNDARY | {"files": {"订单/b.txt": "text"}, "expect": {"data": ["订单/b.txt"]}},
        ERROR | {"params": {}, "expect": {"status": "needs_input"}},
    ]
    author.market.write(f"{author.skill(code=code, cases=cases)}/tests/in/a.pdf", b"\xff")
    assert author.errors("tests") == []


def test_a_case_may_expect_a_missing_permission_or_prerequisite(author):
    codes = ("PERMISSION_DENIED", "PREREQUISITE_MISSING")
    cases = [*CASES, *(NORMAL | {"kind": "error", "expect": {"error_code": c}} for c in codes)]
    author.skill(cases=cases, permission="orders", requires=["sign_in"])
    assert author.errors("tests") == []
    author.skill(cases=cases)
    assert len(author.errors("tests")) == 2


def test_the_sample_call_must_succeed(author):
    author.skill(sample_call={"order_id": "Z9"})
    assert only_error(author).message == "`sample_call` ends in BIZ_ERROR (No such order.)"


@pytest.mark.parametrize(
    ("field", "severity", "when"),
    [
        ({"type": "integer"}, "error", "count is missing; KeyError: 'count' at run.py:5"),
        ({"default": 1}, "error", 'count is "text"; TypeError'),
        ({"type": "integer", "default": 1}, "warning", "count is 0; ZeroDivisionError"),
        ({"type": "integer", "default": 1, "minimum": 1, "maximum": 9}, None, None),
    ],
)
def test_parameters_made_up_from_the_schema(author, field, severity, when):
    cases = [case | {"params": case["params"] | {"count": 2}} for case in CASES]
    parameters = {"order_id": ORDER_ID, "count": field}
    author.skill(code=starting_with("1 / params['count']"), cases=cases, parameters=parameters)
    findings = author.report("tests").findings
    assert [(f.severity, when in f.message) for f in findings] == [(severity, True)] * bool(when)


def test_a_result_with_a_unit_in_a_number_warns(author):
    author.skill(code=CODE.replace('"shipped"', '"shipped", "weight": "5 kg"'))
    [warning] = author.warnings("tests")
    assert "'5 kg' is a number with a unit" in warning


def test_a_workflows_cases_run_its_steps(author):
    author.skill()
    author.market.commit()
    steps = [{"id": "find", "skill": "query_order", "params": {"order_id": "{{ order_id }}"}}]
    author.skill("report_order", code=None, type="workflow", steps=steps)
    assert author.report("tests", "test-coverage").findings == ()
    shutil.rmtree(author.market.root / FOLDER)
    assert author.failed_rules() == {"breaking-change"}


def test_a_broken_skill_can_be_disabled(author):
    author.skill(code="broken(", status="disabled")
    assert author.errors("tests", "test-coverage") == []
