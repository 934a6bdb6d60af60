from concurrent.futures import ThreadPoolExecutor

import pytest

from skillramp.core import limits

DOWN = "raise SkillError('It is down.', 'DEPENDENCY_ERROR')"
FAILS_IF_TOLD = "return 1 / (not params.get('bad'))"
BAD = {"bad": "boolean"}


@pytest.mark.parametrize(
    ("idempotent", "advice"), [(True, "Try a smaller request"), (False, "outcome is unknown")]
)
def test_a_timeout_gives_advice_and_is_not_retried(agent, idempotent, advice):
    agent.counted("time.sleep(60)", timeout_ms=400, idempotent=idempotent)
    result = agent.session().call("do_it")
    assert (result.error_code, agent.runs()) == ("TIMEOUT", 1)
    assert advice in result.error_message


@pytest.mark.parametrize(
    ("then", "idempotent", "runs", "code"),
    [
        (f"if runs < 2: {DOWN}", True, 2, None),
        (DOWN, True, 3, "DEPENDENCY_ERROR"),
        (DOWN, False, 1, "DEPENDENCY_ERROR"),
        ("raise SkillError('No such order.')", True, 1, "BIZ_ERROR"),
    ],
)
def test_only_an_idempotent_skill_is_retried(agent, then, idempotent, runs, code):
    agent.counted(then, idempotent=idempotent)
    assert (agent.session().call("do_it").error_code, agent.runs()) == (code, runs)


def test_a_key_runs_once_among_threads_and_sessions(agent):
    agent.counted("time.sleep(0.1); return {'runs': runs}", parameters={"n": "integer"})
    client = agent.client()

    def call(session, key="k", n=1):
        return client.session(session).call("do_it", {"n": n}, idempotency_key=key)

    with ThreadPoolExecutor(8) as threads:
        assert [result.data for result in threads.map(call, "abcdefgh")] == [{"runs": 1}] * 8
    call("a").data.clear()
    assert call("a", n="1").data == {"runs": 1}
    assert call("a", n=2).error_code == "INVALID_INPUT"
    assert call("a", key="\ud800 other").data == {"runs": 2}


@pytest.mark.parametrize(("idempotent", "runs"), [(False, 1), (True, 2)])
def test_a_failed_write_keeps_its_key(agent, idempotent, runs):
    agent.counted("1 / 0", idempotent=idempotent)
    session = agent.session()
    codes = [session.call("do_it", idempotency_key="k").error_code for _ in range(2)]
    assert (codes, agent.runs()) == (["INTERNAL_ERROR"] * 2, runs)


@pytest.fixture
def opened(agent):
    agent.counted(FAILS_IF_TOLD, parameters=BAD)
    client = agent.client()
    for session in "abcde":
        assert client.session(session).route("do it")
        assert client.session(session).call("do_it", {"bad": True}).error_code == "INTERNAL_ERROR"
    return client


def test_five_errors_open_the_breaker_for_thirty_seconds(agent, opened):
    session = opened.session("f")
    agent.clock.now += 29
    result = session.call("do_it")
    assert (result.error_code, agent.runs()) == ("UNAVAILABLE", 5)
    assert "Try again in 1 s" in result.error_message
    assert session.route("do it", min_score=0) == []
    agent.clock.now += 1
    assert session.route("do it")
    assert [session.call("do_it").status for _ in range(2)] == ["success"] * 2


def test_one_trial_call_passes_and_its_failure_opens_the_breaker_again(agent, opened):
    agent.clock.now += 30
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(opened.session("f").call, ["do_it"] * 8, [{"bad": True}] * 8)
    assert sorted(each.error_code for each in results) == ["INTERNAL_ERROR"] + ["UNAVAILABLE"] * 7


def test_a_new_version_closes_the_breaker(agent, opened):
    agent.counted(version="1.0.1")
    opened.refresh()
    assert opened.session("f").call("do_it").status == "success"


def test_only_errors_in_a_row_count(agent):
    agent.counted(FAILS_IF_TOLD, parameters=BAD)
    session = agent.session()
    for bad in [True] * 4 + [False] + [True] * 4 + ["wrong"] * 6:
        session.call("do_it", {"bad": bad})
    assert session.call("do_it").status == "success"


def test_rate_limit(agent):
    agent.counted(rate_limit={"max_calls": 2, "window_sec": 60})
    client = agent.client()
    codes = [client.session(session).call("do_it").error_code for session in "abcdefgh"]
    assert (codes, agent.runs()) == ([None] * 2 + ["RATE_LIMITED"] * 6, 2)
    agent.clock.now += 60
    assert client.session("a").call("do_it").status == "success"


def test_permission_is_the_sessions_and_a_key_does_not_lend_it(agent):
    agent.counted(permission="orders:write")
    client = agent.client()
    for grants, code in ((["orders:write"], None), (["orders"], "PERMISSION_DENIED")):
        result = client.session("a", grants=grants).call("do_it", idempotency_key="k")
        assert result.error_code == code
    assert agent.runs() == 1


def test_confirm_is_asked_before_a_write_with_the_parameters_that_will_run(agent):
    agent.counted(parameters={"n": "integer"})
    agent.skill(name="read_it", idempotent=True)
    asked = []
    session = agent.session(confirm=lambda *question: asked.append(question) or len(asked) > 1)
    assert session.call("read_it").status == "success"
    assert session.call("do_it", {"n": "x"}).error_code == "INVALID_INPUT"
    assert session.call("do_it", {"n": "1"}, idempotency_key="k").error_code == "PERMISSION_DENIED"
    assert session.call("do_it", {"n": "1"}, idempotency_key="k").status == "success"
    assert (asked, agent.runs()) == ([("do_it", {"n": 1})] * 2, 1)


def test_an_async_confirm_is_never_taken_for_a_yes(agent):
    async def decline(name, params):
        return False

    agent.counted()
    for confirm in (decline, lambda *question: decline(*question)):
        result = agent.session(confirm=confirm).call("do_it")
        assert (result.error_code, agent.runs()) == ("UNAVAILABLE", 0)
        assert "must use `acall`" in result.error_message


@pytest.mark.parametrize(("idempotent", "code", "runs"), [(False, "BIZ_ERROR", 3), (True, None, 4)])
def test_a_write_whose_result_was_dropped_is_not_repeated(
    agent, monkeypatch, idempotent, code, runs
):
    monkeypatch.setattr(limits, "IDEMPOTENCY_RESULTS_BYTES", 25_000)
    agent.counted("return 'x' * 10_000", idempotent=idempotent)
    session = agent.session()
    results = [session.call("do_it", idempotency_key=key) for key in "abccba"]
    assert [each.error_code for each in results] == [None] * 5 + [code]
    assert agent.runs() == runs
    assert idempotent or "already ran, and ended in success" in results[-1].error_message
