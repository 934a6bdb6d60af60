"""`feedback --share`: what the machine keeps and sends, who reads it, and taking it back."""

import json
import os
import time
from pathlib import Path

import pytest

from skillramp.catalog.store import expiry, tokens
from skillramp.catalog.store.people import Person
from skillramp.catalog.store.transaction import editing
from skillramp.core import limits
from tests.support.server import free_port

KEY = "ghp_" + "a1B2c3" * 6
PROMPT = f"Write the 笔记 on quokkas,\nwith {KEY}"
SHARED = "Write the 笔记 on quokkas,\nwith [redacted]"
SHARE = ("feedback", "write-notes", "bad", "--reason", "Too long", "--share")
FAILURES = "/api/v1/failures/write-notes"


@pytest.fixture
def connected(engineer):
    engineer.connect("write-notes")
    engineer.start()
    return engineer


def turn(engineer, prompt=PROMPT, *, uses=True, session="s1", transcript=None):
    given = {"transcript_path": str(transcript)} if transcript else {}
    engineer.hook("UserPromptSubmit", session, prompt=prompt, **given)
    if transcript:
        with transcript.open("a", encoding="utf-8") as file:
            print(json.dumps({"message": {"content": prompt}}, ensure_ascii=False), file=file)
    if uses:
        engineer.use(session)
    engineer.hook("Stop", session, **given)


def prompts(catalog):
    return [each["prompt"] for each in catalog.get(FAILURES, "operator").json["failures"]]


def holding(folder, word="quokkas"):
    return [f for f in folder.rglob("*") if f.is_file() and word.encode() in f.read_bytes()]


def test_a_prompt_is_shown_and_is_sent_only_after_a_yes(catalog, connected):
    turn(connected)
    turn(connected, "That was bad", uses=False)
    turn(connected, "Something else", uses=False, session="s2")

    assert "not shared" in connected.cli(*SHARE, stdin="\n").stdout
    assert "nobody answered" in connected.cli(*SHARE, stdin="", exit_code=1).stderr
    assert prompts(catalog) == []
    shown = connected.cli(*SHARE, stdin="y\n").stdout
    assert "| with [redacted]" in shown and KEY not in shown
    connected.cli(*SHARE, "--yes")
    assert prompts(catalog) == [SHARED]
    assert [row["bad"] for row in catalog.get("/api/v1/report", "operator").json["rows"]] == [1]


def test_the_machine_keeps_only_a_private_copy_of_a_use_and_not_for_long(connected):
    turn(connected, "About wombats", uses=False)
    turn(connected)
    assert holding(connected.cache, "wombats") == []
    (copy,) = holding(connected.cache)
    assert copy.stat().st_mode & 0o77 == copy.parent.stat().st_mode & 0o77 == 0

    os.utime(copy, (then := time.time() - limits.KEPT_PROMPT_S - 1, then))
    connected.start("s2")
    assert holding(connected.cache) == []
    assert "no prompt to share" in connected.cli(*SHARE, "--yes", exit_code=1).stderr

    turn(connected)
    connected.connect("--remove")
    assert holding(connected.cache) == []


def test_a_prompt_that_the_agents_transcript_has_is_read_from_there(catalog, connected, tmp_path):
    transcript = tmp_path / "transcript.jsonl"
    turn(connected, "An earlier one", transcript=transcript)
    turn(connected, transcript=transcript)
    assert holding(connected.cache) == []
    connected.cli(*SHARE, "--yes")
    assert prompts(catalog) == [SHARED]

    transcript.write_text('"Rewritten" ' * 100)
    assert "no prompt to share" in connected.cli(*SHARE, "--yes", exit_code=1).stderr


def test_another_turns_prompt_never_stands_in(catalog, connected):
    connected.hook("UserPromptSubmit", prompt=PROMPT)
    connected.use()  # The user interrupts this turn, so it has no end.
    connected.hook("UserPromptSubmit", prompt="No, stop")
    connected.cli(*SHARE, "--yes")
    assert prompts(catalog) == [SHARED]

    turn(connected, "x" * (limits.SHARED_PROMPT_CHARS + 1))
    assert "no prompt to share" in connected.cli(*SHARE, "--yes", exit_code=1).stderr


def test_nothing_is_kept_with_reporting_off_or_queued_while_the_catalog_is_down(catalog, connected):
    connected.hook("UserPromptSubmit", env={"SKILLRAMP_REPORTING": "off"}, prompt=PROMPT)
    assert holding(connected.cache) == []
    turn(connected)
    for wrong in (("good", "--reason", "Fine"), ("bad",), ("bad", "--reason", " ")):
        connected.cli("feedback", "write-notes", *wrong, "--share", "--yes", exit_code=2)
    down = f"http://127.0.0.1:{free_port()}"
    assert "not shared" in connected.cli(*SHARE, "--yes", exit_code=2, SKILLRAMP_URL=down).stderr
    connected.start("s2")
    assert prompts(catalog) == []


@pytest.mark.both_databases
def test_only_owners_read_it_and_its_sender_takes_it_back(catalog, connected, tmp_path):
    sender, colleague = (
        catalog.token(name, "agent", ["other"]) for name in ("sender", "colleague")
    )
    connected.env["SKILLRAMP_TOKEN"] = catalog.secrets[sender]
    turn(connected)
    id = connected.cli(*SHARE, "--yes").stdout.split()[-1]
    turn(connected, "More quokkas")
    connected.cli(*SHARE, "--yes")

    readers = (catalog.token("owner", "reader", ["commerce"]), catalog.token("auditor", "auditor"))
    for path in (FAILURES, "/skills/write-notes/feedback"):
        for caller in (*readers, "operator"):
            assert "quokkas" in catalog.get(path, caller).text
        for caller in (None, sender, colleague):
            assert "quokkas" not in catalog.get(path, caller, status=403).text
    for caller in (None, colleague, *readers):
        catalog.post(f"{FAILURES}/withdraw", caller, id=id, status=404)
    catalog.post(f"{FAILURES}/withdraw", "operator", status=404)  # all of the operator's own

    connected.cli("feedback", "write-notes", "--withdraw", "--id", id)
    assert prompts(catalog) == ["More quokkas"]
    connected.cli("feedback", "Write_Notes", "--withdraw")
    assert prompts(catalog) == []
    if catalog.store.is_sqlite:
        files = tmp_path.glob(f"{Path(catalog.url).name}*")
        assert {b"quokkas" in each.read_bytes() for each in files} == {False}
    connected.cli("feedback", "write-notes", "--withdraw", exit_code=1)


def test_a_person_withdraws_with_a_later_token_and_a_namesake_cannot(catalog, connected, market):
    sign_in = {"issuer": "https://id.example.com", "client_id": "c"}
    teams = {"commerce": {}, "other": {"groups": ["staff"]}}
    market.write("catalog/catalog.yaml", {"teams": teams, "sign_in": sign_in})
    catalog.publish()

    def token(name, subject):
        with editing(catalog.store, "test") as edit:
            person = Person(sign_in["issuer"], subject, "user", ("staff",))
            secret = tokens.create(edit, name, "agent", ["other"], 10, person)
        catalog.node.watcher.expire()
        return secret

    failure = {"session": "s", "version": "1.0.0", "prompt": "Hi", "reason": "Rude"}
    catalog.post(FAILURES, token("user:laptop", "1"), **failure)
    catalog.clock.now += 60
    catalog.post(f"{FAILURES}/withdraw", token("user:laptop", "2"), status=404)
    catalog.post(f"{FAILURES}/withdraw", token("user:desk", "1"))


def test_what_is_shared_is_bounded_and_expires(catalog, engineer, monkeypatch):
    monkeypatch.setattr(limits, "SHARED_FAILURES", 2)
    failure = {"session": "s", "version": "1.0.0", "prompt": "Hi", "reason": "Rude"}
    for wrong in ({"prompt": " \n"}, {"prompt": "a\0"}, {"prompt": "a" * 20_001}, {"reason": ""}):
        catalog.post(FAILURES, "agent", status=400, **failure | wrong)
    catalog.post(FAILURES, "agent", status=404, **failure | {"version": "9.0.0"})
    for prompt, status in (("a", 200), ("b", 200), ("c", 409), ("a", 200)):
        catalog.post(FAILURES, "agent", status=status, **failure | {"prompt": prompt})
    catalog.post(FAILURES, "agent", status=409, **failure)
    assert catalog.post(f"{FAILURES}/withdraw", "agent").json["ids"]
    catalog.post(FAILURES, "agent", **failure)
    catalog.clock.now += limits.DEFAULT_KEEP_RECORDS_S + 1
    expiry.sweep(catalog.store)
    assert prompts(catalog) == []
