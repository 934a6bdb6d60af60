import json
from pathlib import Path

import pytest

from skillramp import Client, SkillrampError
from tests.support.market import FAILS


def test_a_working_tree_offers_every_tier_and_follows_edits(market):
    market.skill(tier="L1")
    with Client.local(market.root) as client:
        session = client.session("a")
        assert session.call("query_order").data == {"ok": True}
        market.skill(tier="L1", code="def run(params): return 2", keywords=["parcel"])
        client.refresh()
        assert session.call("query_order").data == 2
        assert session.route("parcel")[0].name == "query_order"
        assert session.call("query_order", version="2.0.0").error_code == "NOT_FOUND"


def test_a_broken_skill_says_why_and_hides_no_other(market):
    market.skill()
    market.skill("cancel_order", timeout="soon")
    with Client.local(market.root) as client:
        assert client.session("a").call("query_order").status == "success"
        assert "skill.yaml:6" in client.session("a").call("cancel_order").error_message
    market.cli("run", "cancel_order", exit_code=1)


def test_a_folder_without_skills_is_refused(tmp_path):
    with pytest.raises(SkillrampError, match="no skills/ folder"):
        Client.local(tmp_path)


def test_run_prints_the_envelope_and_saves_files(market, tmp_path, monkeypatch):
    code = """
def run(params, context):
    print("working")
    (context.scratch / "copy.txt").write_text(open(params["name"]).read())
    return {"file": "copy.txt"}
"""
    keys = {"access": {"files": "read"}, "permission": "admin", "requires": ["log_in"]}
    market.skill(code=code, parameters={"name": "string"}, **keys)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.chdir(market.write("notes/a.txt", "text").parent)
    done = market.cli("run", "query_order", "--params", '{"name": "a.txt"}')
    shown = json.loads(done.stdout)
    assert (shown["status"], shown["version"]) == ("success", "1.0.0")
    assert Path(shown["files"]["copy.txt"]).read_text() == "text"
    assert "working" in done.stderr


def test_run_exits_1_for_a_failed_call_and_2_for_wrong_usage(market):
    market.skill(code=FAILS)
    done = market.cli("run", "query_order", exit_code=1)
    assert json.loads(done.stdout)["error_code"] == "INTERNAL_ERROR"
    assert "RuntimeError: boom" in done.stderr
    assert "NOT_FOUND" in market.cli("run", "nothing", exit_code=1).stdout
    for params in ("{'a': 1}", "[1]"):
        done = market.cli("run", "query_order", "--params", params, exit_code=2)
        assert "give a JSON object" in done.stderr
