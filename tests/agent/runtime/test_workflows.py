import pytest


def workflow(agent, *steps, name="run_all", **keys):
    listed = [{"id": step, "skill": step} if isinstance(step, str) else step for step in steps]
    agent.skill(None, name, type="workflow", steps=listed, **keys)


def test_steps_pass_data_explicitly_and_share_a_scratch_folder(agent):
    writes = "def run(p):\n open('rows.txt', 'w').write(p['word'])\n return {'rows': [{'n': 2}]}"
    agent.skill(writes, "write_rows", parameters={"word": "string"})
    reads = "def run(p): return {'given': p, 'read': open('rows.txt').read()}"
    agent.skill(reads, "read_rows", parameters={"n": {}, "title": {}, "word": {}, "absent": {}})
    passed = {"n": "{{ steps.a.rows.0.n }}", "title": "On {{ word }}", "absent": "{{ other }}"}
    workflow(
        agent,
        {"id": "a", "skill": "write_rows", "params": {"word": "{{ word }}"}},
        {"id": "b", "skill": "read_rows", "params": passed},
        parameters={"word": "string", "other": "string"},
        output={"last": "{{ steps.b }}", "file": "rows.txt"},
    )
    session, word = agent.session(), "{{ steps.a }}"
    result = session.call("run_all", {"word": word})
    assert result.data["last"] == {"given": {"n": 2, "title": f"On {word}"}, "read": word}
    assert result.files == {"rows.txt": word.encode()}
    assert session.call("read_rows").error_code == "INTERNAL_ERROR"


def test_a_failed_step_stops_it_and_says_what_was_done(agent):
    agent.counted(name="first")
    agent.counted("raise SkillError('No stock.')", "second")
    agent.counted(name="third")
    workflow(agent, "first", "second", "third")
    result = agent.session().call("run_all")
    assert (result.error_code, result.skill, agent.runs("third")) == ("BIZ_ERROR", "run_all", 0)
    assert result.error_message == (
        "Step second (second): No stock. These steps were done, and are not undone: first."
    )


def test_a_step_has_only_the_callers_rights(agent):
    agent.counted(permission="refund")
    workflow(agent, "do_it", idempotent=True)
    client = agent.client()
    assert client.session("a").call("run_all").error_code == "PERMISSION_DENIED"
    assert client.session("b", grants=["refund"]).call("run_all").status == "success"
    declining = agent.client(confirm=lambda *_: False).session("c", grants=["refund"])
    assert (declining.call("run_all").error_code, agent.runs()) == ("PERMISSION_DENIED", 1)


def test_the_steps_share_the_workflows_timeout(agent):
    agent.counted("time.sleep(60)", timeout_ms=60_000)
    workflow(agent, "do_it", timeout_ms=300)
    result = agent.session().call("run_all")
    assert result.error_code == "TIMEOUT"
    assert result.error_message.startswith("run_all timed out after 300 ms")


@pytest.mark.parametrize(
    ("step", "code"), [("run_all", "INTERNAL_ERROR"), ("missing", "DEPENDENCY_ERROR")]
)
def test_a_cycle_or_a_missing_step_that_escaped_review_is_an_error(agent, step, code):
    workflow(agent, step)
    assert agent.session().call("run_all", idempotency_key="k").error_code == code


def test_a_repeated_workflow_does_not_repeat_its_finished_steps(agent):
    agent.counted(name="charge")
    agent.counted("return 1 / (runs - 1)", "look_up", idempotent=True)
    workflow(agent, "charge", "look_up", idempotent=True)
    session = agent.session()
    statuses = [session.call("run_all", idempotency_key="k").status for _ in range(2)]
    assert (statuses, agent.runs("charge")) == (["failed", "success"], 1)


def test_requires_says_what_to_call_first(agent):
    agent.skill(name="log_in", parameters={"user": {"required": True}})
    agent.skill(requires=["log-in"])
    client = agent.client()
    client.session("a").call("log_in")
    result = client.session("a").call("do_it")
    assert result.error_code == "PREREQUISITE_MISSING"
    assert result.error_message == "Call log-in first, and then do_it."
    client.session("a").call("log_in", {"user": "ann"})
    assert client.session("a").call("do_it").status == "success"
    assert client.session("b").call("do_it").error_code == "PREREQUISITE_MISSING"


@pytest.mark.parametrize(
    ("idempotent", "answered"),
    [(True, ["do_it", "spare", "spare"]), (False, ["do_it", "do_it", "spare"])],
)
def test_the_fallback_answers_after_the_second_error(agent, idempotent, answered):
    agent.counted("1 / 0", fallback="spare", idempotent=idempotent, parameters={"n": {}})
    agent.skill(name="spare", parameters={"n": {}})
    client = agent.client()
    results = [client.session("a").call("do_it", {"n": 1}) for _ in range(3)]
    assert [result.skill for result in results] == answered
    assert (results[-1].data, agent.runs()) == ({"n": 1}, 2)
    assert client.session("b").call("do_it").skill == "do_it"


def test_a_fallback_has_only_the_callers_rights(agent):
    agent.counted("1 / 0", fallback="spare")
    agent.counted(name="spare", permission="admin")
    session = agent.session()
    assert [session.call("do_it").error_code for _ in range(3)][-1] == "PERMISSION_DENIED"
    assert agent.runs("spare") == 0


@pytest.mark.parametrize("fallback", ["do_it", "spare", "missing"])
def test_fallbacks_that_lead_nowhere_leave_the_error(agent, fallback):
    agent.counted("raise SkillError('Down.', 'DOWN')", fallback=fallback)
    agent.counted("raise SkillError('Down.', 'DOWN')", "spare", fallback="do_it")
    session = agent.session()
    assert {session.call("do_it").error_code for _ in range(5)} == {"DOWN"}


def test_a_field_that_no_step_gave_is_an_error_unless_it_is_optional(agent):
    agent.skill("def run(p): return {'city': 'Oslo'}", "find_city")
    output = {"in": "{{ steps.find_city.city }}", "n": "{{ steps }}"}
    for name, mark in (("run_strict", ""), ("run_lenient", "?")):
        zone = {"zone": f"{{{{ steps.find_city.zone{mark} }}}}"}
        workflow(agent, "find_city", name=name, output=output | zone, parameters={"steps": {}})
    session = agent.session()
    assert session.call("run_lenient", {"steps": 3}).data == {"in": "Oslo", "n": 3}
    assert "find_city.zone, which no step gave. That step gave: city." in (
        session.call("run_strict").error_message
    )


def test_workflows_nest_up_to_a_stated_limit(agent):
    agent.skill(name="level0")
    for depth in range(1, 33):
        workflow(agent, f"level{depth - 1}", name=f"level{depth}")
    session = agent.session()
    assert session.call("level31").status == "success"
    assert "may nest 32 deep" in session.call("level32").error_message
