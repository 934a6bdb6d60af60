"""Skills without Python of their own: service, prompt and instructions."""

import pytest

from tests.support.server import free_port

TOKEN = "a-long-secret-token"
TEXT = {"id": "string", "note": "string", "tags": "array"}


@pytest.fixture
def declare(agent, service, monkeypatch):
    monkeypatch.setenv("BASE", service.url)
    monkeypatch.setenv("TOKEN", TOKEN)

    def declare(idempotent=False, **request):
        request = {"url": "{{ env.BASE }}/orders/{{ id }}"} | request
        access = {"network": True, "env": ["BASE", "TOKEN"]}
        keys = {"service": request, "access": access, "parameters": TEXT, "idempotent": idempotent}
        agent.skill(None, type="service", **keys)
        return agent.session()

    return declare


def test_a_service_makes_the_declared_request_and_parameters_stay_text(declare, service):
    session = declare(
        method="POST",
        query={"q": "{{ note }}", "tag": "{{ tags }}"},
        headers={"Authorization": "Bearer {{ env.TOKEN }}", "X-Note": "{{ note }}"},
        body={"note": "{{ note }}", "tags": "{{ tags }}"},
    )
    service.replies = [(200, '{"state": "已发货"}')]
    note = '{{ env.TOKEN }}&a="b'
    result = session.call("do_it", {"id": "../a?b#单", "note": note, "tags": [1, 2]})
    assert result.data == {"state": "已发货"}
    ((method, path, headers, body),) = service.seen
    query = "q=%7B%7B+env.TOKEN+%7D%7D%26a%3D%22b&tag=1&tag=2"
    assert (method, path) == ("POST", f"/orders/..%2Fa%3Fb%23%E5%8D%95?{query}")
    assert (headers["Authorization"], headers["X-Note"]) == (f"Bearer {TOKEN}", note)
    assert body == {"note": note, "tags": [1, 2]}


def test_a_parameter_cannot_add_a_header_or_climb_the_path(declare, service):
    session = declare(headers={"X-Note": "{{ note }}"})
    for params in ({"id": "1", "note": "a\r\nX-Admin: 1"}, {"id": ".."}, {"id": ""}):
        assert session.call("do_it", params).error_code == "INVALID_INPUT"
    assert service.seen == []


def test_a_parameter_cannot_choose_the_host(declare, service):
    result = declare(url="http://127.0.0.1:{{ id }}/").call("do_it", {"id": service.server_port})
    assert (result.error_code, service.seen) == ("INTERNAL_ERROR", [])


def test_what_each_answer_means(declare, service):
    session = declare()
    service.replies = [
        (200, "plain words"),
        (404, f"no order for {TOKEN}"),
        (503, "a stack trace"),
        (302, "", ("Location", f"{service.url}/elsewhere")),
    ]
    text, refused, down, moved = (session.call("do_it", {"id": "1"}) for _ in range(4))
    assert text.data == {"text": "plain words"}
    assert refused.error_code == "BIZ_ERROR"
    assert refused.error_message == "The service answered 404: no order for [hidden]"
    assert down.error_code == moved.error_code == "DEPENDENCY_ERROR"
    assert down.error_message.startswith("The service answered 503. The outcome is unknown")
    assert len(service.seen) == 4


def test_an_idempotent_service_is_retried(declare, service):
    service.replies = [(503, ""), (200, '{"n": 1}')]
    assert declare(idempotent=True).call("do_it", {"id": "1"}).data == {"n": 1}


def test_a_service_that_is_down_and_a_variable_that_is_not_set(declare, monkeypatch):
    session = declare()
    monkeypatch.setenv("BASE", f"http://127.0.0.1:{free_port()}")
    assert session.call("do_it", {"id": "1"}).error_code == "DEPENDENCY_ERROR"
    monkeypatch.delenv("BASE")
    result = session.call("do_it", {"id": "1"})
    assert result.error_code == "UNAVAILABLE"
    assert "BASE" in result.error_message


def render(agent, template, params=None):
    folder = agent.skill(None, type="prompt", parameters=TEXT)
    agent.market.write(f"{folder}/prompt.md", template)
    return agent.session().call("do_it", params)


def test_a_prompt_is_filled_and_parameters_stay_text(agent):
    template = "\ufeff写 {{ note }}{{ id }}{% for tag in tags %} #{{ tag }}{% endfor %}"
    result = render(agent, template, {"note": "{{ 7 * 7 }} <b>", "tags": ["a"]})
    assert result.data == {"prompt": "写 {{ 7 * 7 }} <b> #a"}


@pytest.mark.parametrize("template", ["{{ misspelt }}", "{{ ''.__class__.__mro__ }}", "{% if %}"])
def test_a_faulty_template_is_an_error(agent, template):
    assert render(agent, template).error_code == "INTERNAL_ERROR"


def test_instructions_give_the_body_and_then_files_on_demand(agent, market):
    front = "---\nname: fill-forms\ndescription: Use for forms.\n---\n"
    market.write("skills/fill-forms/SKILL.md", front + "Read {{ this }}.\n")
    market.write("skills/fill-forms/more/fields.md", "字段")
    market.write("skills/fill-forms/logo.png", b"\x89\xff")
    session = agent.session(confirm=lambda *_: False)
    data = session.call("fill_forms").data
    assert data["instructions"].strip() == "Read {{ this }}."
    assert data["files"] == ["logo.png", "more/fields.md"]
    assert session.call("fill_forms", {"file": "./more/fields.md"}).data["text"] == "字段"
    assert session.call("fill_forms", {"file": "logo.png"}).files == {"logo.png": b"\x89\xff"}
    outside = session.call("fill_forms", {"file": "../../catalog/catalog.yaml"})
    assert outside.error_message == "file must be one of logo.png, more/fields.md."


def test_a_parameter_called_env_is_sent_as_it_is(agent, service):
    request = {"url": f"{service.url}/{{{{ env }}}}", "query": {"e": "{{ env }}"}}
    agent.call(None, {"env": "prod"}, type="service", service=request, parameters={"env": {}})
    assert service.seen[0][1] == "/prod?e=prod"


def test_a_prompt_reads_a_key_that_is_also_a_method(agent):
    agent.market.write("skills/shop/do_it/prompt.md", "{{ order.items }}")
    result = agent.call(None, {"order": {"items": 2}}, type="prompt", parameters={"order": {}})
    assert result.data == {"prompt": "2"}
