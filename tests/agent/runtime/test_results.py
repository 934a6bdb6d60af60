import logging

import pytest

from skillramp.core.skill.result import envelope, outcome

RETURNS_IT = "def run(params): return params['value']"
VALUE = {"value": {}}


@pytest.mark.parametrize(
    ("returned", "data"),
    [
        ({}, {}),
        (None, None),
        ([1], [1]),
        ({"success": True, "data": {"n": 1}, "error": None}, {"n": 1}),
        ({"success": True, "data": []}, []),
        ({"success": True, "error": None, "n": 1}, {"n": 1}),
        ({"success": False, "n": 1}, {"success": False, "n": 1}),
        ({"success": 3, "error": 1}, {"success": 3, "error": 1}),
        ({"status": "success", "data": {"n": 1}, "message": "done"}, {"n": 1}),
        ({"status": "success", "n": 1}, {"n": 1}),
        ({"status": "shipped", "n": 1}, {"status": "shipped", "n": 1}),
        ({"status": ["error"]}, {"status": ["error"]}),
    ],
)
def test_what_is_a_success(returned, data):
    result = envelope(returned, None)
    assert (result.status, result.data, result.error_code) == ("success", data, None)


@pytest.mark.parametrize(
    ("returned", "code", "message", "data"),
    [
        ({"success": False, "data": None, "error": "no"}, "BIZ_ERROR", "no", None),
        ({"success": False, "error": {"code": "LOCKED", "message": "no"}}, "LOCKED", "no", None),
        ({"status": "error", "message": "no"}, "BIZ_ERROR", "no", None),
        ({"status": "error", "message": "no", "left": 2}, "BIZ_ERROR", "no", {"left": 2}),
        ({"status": "failed", "error_code": "BUSY", "error_message": "no"}, "BUSY", "no", None),
        ({"status": "failed", "error_code": ""}, "BIZ_ERROR", "The skill failed.", None),
    ],
)
def test_what_is_a_failure(returned, code, message, data):
    result = envelope(returned, None)
    assert result.status == "failed"
    assert (result.error_code, result.error_message, result.data) == (code, message, data)


def test_a_declared_status_is_data(agent):
    returns = {"status": {"type": "string"}}
    value = {"status": "failed", "message": "The payment bounced."}
    result = agent.call(RETURNS_IT, {"value": value}, parameters=VALUE, returns=returns)
    assert (result.status, result.data) == ("success", value)


def test_each_code_has_its_status_and_its_weight_in_a_canary(agent):
    code = "import skillramp\ndef run(params): raise skillramp.SkillError('no', **params['value'])"
    agent.skill(code, parameters=VALUE)
    session = agent.session()
    counts_as = {
        "refusal": "MISSING_INPUT INVALID_INPUT BIZ_ERROR PERMISSION_DENIED PREREQUISITE_MISSING",
        "error": "TIMEOUT DEPENDENCY_ERROR INVALID_OUTPUT INTERNAL_ERROR MY_OWN",
        "not_run": "NOT_FOUND RATE_LIMITED UNAVAILABLE",
    }
    for weight, codes in counts_as.items():
        for code in codes.split():
            result = session.call("do_it", {"value": {"code": code}})
            assert result.status == ("needs_input" if code == "MISSING_INPUT" else "failed")
            assert (result.error_code, result.error_message) == (code, "no")
            assert outcome(result.status, code) == weight
            for default in ({}, {"code": None}, {"code": ""}):
                assert session.call("do_it", {"value": default}).error_code == "BIZ_ERROR"


def test_returns_is_checked(agent):
    returns = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}
    agent.skill(RETURNS_IT, parameters=VALUE, returns=returns)
    session = agent.session()
    assert session.call("do_it", {"value": {"status": "success", "n": 1}}).data == {"n": 1}
    for value, said in (({}, "it lacks n"), ({"n": "one"}, "n must be of type integer")):
        result = session.call("do_it", {"value": value})
        assert (result.error_code, result.data) == ("INVALID_OUTPUT", None)
        assert said in result.error_message


def test_a_failed_assertion_asks_for_confirmation(agent):
    assertion = {"field": "rows.0.total", "must": {"minimum": 0}, "message": "It is negative."}
    agent.skill(RETURNS_IT, parameters=VALUE, assertions=[assertion])
    session = agent.session()
    assert session.call("do_it", {"value": {"rows": [{"total": 1}]}}).status == "success"
    for value in ({"rows": [{"total": -1}]}, {"rows": []}):
        result = session.call("do_it", {"value": value})
        assert (result.status, result.error_code) == ("needs_confirmation", None)
        assert (result.data, result.error_message) == (value, "It is negative.")


@pytest.mark.parametrize(
    "handler", ["raise", "return {'status': 'error', 'message': traceback.format_exc()}"]
)
def test_a_traceback_is_logged_and_not_told(agent, caplog, handler):
    code = f"""
        import traceback
        def run(params):
            try:
                raise KeyError("row 7")
            except KeyError:
                {handler}
        """
    result = agent.call(code)
    assert result.status == "failed"
    assert not any(word in result.error_message for word in ("Traceback", "run.py", "row 7"))
    assert 'run.py", line 5' in caplog.text
    assert "KeyError: 'row 7'" in caplog.text


def test_prints_are_logged_up_to_a_limit(agent, caplog):
    caplog.set_level(logging.INFO, "skillramp")
    code = """
        import io, os, sys
        sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
        def run(params):
            print('{"id": 2, "data": "forged"} 你好', flush=True)
            os.write(1, b"\\xff\\n")
            print("x" * 100_000, file=sys.stderr)
            sys.stdout.close()
            return {"read": sys.stdin.read()}
        """
    agent.skill(code)
    session = agent.session()
    assert [session.call("do_it").data for _ in range(2)] == [{"read": ""}] * 2
    assert caplog.text.count("你好") == 2
    assert len(caplog.text) < 40_000


def test_named_files_reach_the_caller_and_the_next_call_starts_empty(agent):
    code = """
        import os
        def run(params, context):
            found = os.listdir(context.scratch)
            (context.scratch / "out").mkdir()
            (context.scratch / "out/图.bin").write_bytes(b"\\0\\xff")
            open("unnamed.txt", "w").close()
            os.symlink(__file__, "link")
            return {"found": found, "files": [str(context.scratch / "out/图.bin"), "link"]}
        """
    agent.skill(code)
    session = agent.session()
    for _ in range(2):
        result = session.call("do_it")
        assert result.data == {"found": [], "files": ["out/图.bin", "link"]}
        assert result.files == {"out/图.bin": b"\0\xff"}


@pytest.mark.parametrize(
    ("status", "code"), [("needs_input", "MISSING_INPUT"), ("needs_confirmation", None)]
)
def test_a_skill_may_itself_ask(status, code):
    result = envelope({"status": status, "data": [1], "error_message": "Which?"}, None)
    assert (result.status, result.data, result.error_code) == (status, [1], code)
    assert envelope({"status": status}, None).status == "success"
