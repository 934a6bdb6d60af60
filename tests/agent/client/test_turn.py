"""What the adapters share, without a framework."""

import json
from dataclasses import dataclass
from types import MappingProxyType

from skillramp import Client
from skillramp.agent.client.turn import AdapterOptions, AgentTurn
from tests.support.engineer import write_instructions


def turn(client, states=None):
    return AgentTurn(AdapterOptions(client, None, (), states), "chat", "Hello", None)


def test_a_model_reads_only_the_text_files_of_its_skills(market):
    folder = write_instructions(market)
    market.write(f"{folder}/notes/说明.md", "\ufeff你好\r\n".encode())
    market.write(f"{folder}/logo.png", b"\x89PNG\xff")
    write_instructions(market, "secret", permission="admin")
    with Client.local(market.root) as client:

        def read(params):
            return json.loads(turn(client).run("read_skill", params).text)

        assert read({"name": "write_notes", "file": "./notes/说明.md"})["data"]["text"] == "你好\n"
        assert ".skillramp-version" not in read({"name": "write-notes"})["data"]["files"]
        for file in ("logo.png", "../write-notes/SKILL.md", str(market.root), "notes", 7, "a\0"):
            assert read({"name": "write-notes", "file": file})["error_code"] == "INVALID_INPUT"
        for params in ({"name": "secret"}, {"name": ".."}, {}, "not JSON", "[]"):
            assert read(params)["status"] == "failed"


def test_a_damaged_state_is_logged_and_replaced(market, caplog):
    market.skill()
    states = {"chat": "damaged"}
    with Client.local(market.root) as client:
        assert not turn(client, states).run("query_order", {}).failed
    assert "without its saved state" in caplog.text
    assert json.loads(states["chat"])["succeeded"] == ["query_order"]


def test_a_store_that_is_down_does_not_hide_a_result(market, caplog):
    market.skill()
    with Client.local(market.root) as client:
        assert not turn(client, MappingProxyType({})).run("query_order", {}).failed
    assert "state was not saved" in caplog.text


def test_a_structured_answer_is_checked_as_json_and_a_rollback_moves_no_blame(hub):
    @dataclass
    class Notes:
        title: str

    checks = [{"contains": '"title":"说明"'}]
    hub.catalog.market.write("rollout/write-notes.yaml", {"judge": {"checks": checks}})
    for version in ("1.0.0", "1.1.0"):
        write_instructions(hub.catalog.market, version=version)
        hub.catalog.publish()
    hub.catalog.steer("promote", "write-notes")
    begun = turn(client := hub.client())
    hub.catalog.steer("rollback", "write-notes")
    client.refresh()
    assert "Text of 1.1.0" in begun.run("read_skill", {"name": "write-notes"}).text
    begun.finish(Notes("说明"))
    client.flush()
    (_, used_version, _), (_, version, detail) = hub.events("type", "version", "detail")
    assert (used_version, version) == ("1.1.0", "1.1.0")
    assert json.loads(detail)["values"] == {"correct": True}
    assert "Text of 1.0.0" in turn(client).run("read_skill", {"name": "write-notes"}).text
