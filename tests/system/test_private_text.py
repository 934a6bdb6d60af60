"""No word of a prompt or an answer reaches a real catalog's files, until its user shares it."""

import os

from tests.agent.coding_agents.test_judging import FakeJudge, turn
from tests.support.engineer import Engineer, write_instructions
from tests.support.server import eventually

IN_PROMPT, IN_ANSWER, IN_GRADE, IN_FILE = "quokka", "wombat", "numbat", "bilby"
KEY = "ghp_" + "a1B2c3" * 6
JUDGE = {
    "checks": [{"contains": "## Breaking"}, {"file": "NOTES.md", "not_contains": "TODO"}],
    "expectations": ["It is polite"],
    "sample": 1,
}


def test_only_the_shared_prompt_is_stored_and_only_until_it_is_withdrawn(market, server, tmp_path):
    market.write("catalog/catalog.yaml", {"teams": {"commerce": {}}, "capture": "payloads"})
    market.write("rollout/write-notes.yaml", {"steps": [{"percent": 99}], "judge": JUDGE})
    for version in ("1.0.0", "1.1.0"):
        write_instructions(market, version=version)
        server.publish()
    token, judge = server.token(), FakeJudge(tmp_path / "bin")
    judge.replies(f"FAIL: it says {IN_GRADE}")
    login = {"SKILLRAMP_URL": server.start().url, "SKILLRAMP_TOKEN": token}
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    engineer = Engineer(tmp_path, login | {"PATH": path})
    engineer.connect("write-notes", "--judge")
    engineer.repository.write("NOTES.md", IN_FILE)

    def unmet():
        found = server.get("/api/v1/rollouts/write-notes/sessions", token).json()["sessions"]
        return {each["session"]: each["failed_checks"] for each in found if each["failed_checks"]}

    def stored():
        files = [server.log, *(market.root / ".skillramp").rglob("*")]
        raw = b"".join(each.read_bytes() for each in files if each.is_file())
        return {w for w in (IN_PROMPT, IN_ANSWER, IN_GRADE, IN_FILE, KEY) if w.encode() in raw}

    prompt = f"Write about the {IN_PROMPT}, and push with {KEY}"
    for session, answer in (("checked", IN_ANSWER), ("graded", f"## Breaking {IN_ANSWER}")):
        turn(engineer, answer, session, prompt=prompt)
        engineer.end(session)
    eventually(lambda: "graded" in unmet(), 120)
    assert unmet() == {"checked": ['contains: "## Breaking"'], "graded": ["It is polite"]}
    assert IN_PROMPT in judge.file("log").read_text()
    feedback = ("feedback", "write-notes", "bad", "--reason", "Rude")
    engineer.cli(*feedback)
    engineer.cli(*feedback, "--share", stdin="n\n")
    assert stored() == set()

    engineer.cli(*feedback, "--share", "--yes")
    assert stored() == {IN_PROMPT}
    assert IN_PROMPT not in server.log.read_text()
    engineer.cli("feedback", "write-notes", "--withdraw")
    assert stored() == set()
