"""The rules for skills that a coding agent reads: `evals`, `agent-access`, and installed text."""

import json

import pytest

from tests.review.evals.notes import BODY, BREAKING, FOLDER, SIGNED, Notes

HOOKS = "hooks:\n  Stop: [{hooks: [{type: command, command: ./notify.sh}]}]\n"


@pytest.fixture
def notes(author):
    notes = Notes(author.market)
    notes.write()
    author.market.commit()
    return notes


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"prompt": "Go"}, "eval 3 cannot fail"),
        ({"prompt": "Go", "checks": [{"contains": ""}, {"matches": ".*"}]}, "eval 3 cannot fail"),
        (BREAKING, "eval 1 has the id of an earlier eval"),
        (BREAKING | {"files": ["tests/gone.txt"]}, "no file 'tests/gone.txt'"),
        (BREAKING | {"files": ["tests/evals.json"]}, "that the agent may see"),
        (BREAKING | {"files": ["../other/SKILL.md"]}, "no file"),
        (BREAKING | {"expectation": ["Polite"]}, "unknown key 'expectation'"),
        ({"prompt": "Go", "checks": [{"contain": "a"}]}, "unknown key 'contain'"),
        ({"prompt": "Go", "checks": [{"matches": "("}]}, "not a usable regular expression"),
        ({"prompt": "Go", "checks": [{"file": "/etc/passwd"}]}, "not a path inside"),
        ({"prompt": "Go", "assertions": [{"weight": 2}]}, "has no `text`"),
        ({"prompt": "Go", "checks": [{"matches": "((a{999}){999}){999}"}]}, "100,000 repeats"),
        ({"prompt": "Go", "assertions": [{"name": "a", "type": "is_json"}]}, "type 'is_json'"),
        ({"checks": [{"contains": "a"}]}, "prompt is missing"),
        ({"prompt": " "}, "is not a request"),
    ],
)
def test_an_eval_must_load_and_be_able_to_fail(author, notes, task, message):
    notes.write(evals=[BREAKING, SIGNED, task])
    [finding] = author.report("evals").findings
    assert (finding.severity, finding.file) == ("error", f"{FOLDER}/tests/evals.json")
    assert message in finding.message
    assert finding.line > 20


def test_skill_creators_file_is_read_as_it_is_and_is_part_of_the_release(author, notes):
    evals = [
        {"id": 0, "name": "first", "prompt": "写说明", "expected_output": "Notes", "files": []},
        {"id": 1, "prompt": "Go", "files": ["evals/in.txt"], "assertions": [{"text": "Polite"}]},
    ]
    text = json.dumps({"skill_name": "write-notes", "evals": evals}, indent=2, ensure_ascii=False)
    author.market.write(f"{FOLDER}/evals/evals.json", "\ufeff" + text.replace("\n", "\r\n"))
    author.market.write(f"{FOLDER}/evals/in.txt", "text")
    assert not author.report("evals").findings
    assert author.errors("version-bump")


def test_a_tier_may_require_evals(author, notes):
    author.market.write("review/policy.yaml", "evals: {required: [l3]}")
    author.market.commit()
    notes.write(evals=None, folder="skills/text/send-mail")
    assert not author.errors("evals")
    notes.write(evals=None, folder="skills/text/send-mail", tier="L3")
    assert author.errors("evals") == ["L3 needs evals, and the skill has none"]


def test_evals_are_removed_or_edited_only_in_a_pull_request_of_their_own(author, notes):
    edited = [BREAKING | {"prompt": "Write"}]
    messages = ["eval 2 is removed: 'Write short notes'", "eval 1 is changed"]
    notes.write(evals=edited)
    assert (author.errors("evals", "version-bump"), author.warnings("evals")) == ([], messages)
    notes.write(BODY + "Be brief.\n", edited)
    assert author.errors("evals") == messages
    notes.write(BODY + "Be brief.\n", [SIGNED, BREAKING, BREAKING | {"id": 3, "prompt": "More"}])
    assert not author.report("evals").findings


def test_instructions_that_lose_their_text_or_a_file(author, notes):
    body = (
        BODY
        + "Follow `docs/form.md`, [the guide](docs/a%20b.md#top) and [x](https://a.example/b.md).\n"
    )
    notes.write(body + "```\n[label](url.html)\n```\n")
    for path in ("docs/form.md", "docs/a b.md"):
        author.market.write(f"{FOLDER}/{path}", "text")
    assert not author.report("evals").findings
    author.market.commit()
    author.market.git("rm", "-rq", f"{FOLDER}/docs")
    assert sorted(author.warnings("evals")) == [
        f"the instructions refer to docs/{name}.md, which is not in the release"
        for name in ("a b", "form")
    ]
    notes.write("Do your best.\n")
    assert author.warnings("evals") == ["the instructions lose 92% of their text"]


@pytest.mark.parametrize(
    ("written", "word", "place"),
    [
        ({"body": "The branch:\r\n!`git branch`\r\n"}, "shell", "SKILL.md:6"),
        ({"body": "```!\ngit status\n```\n"}, "shell", "SKILL.md:5"),
        ({"front": HOOKS}, "hooks", "SKILL.md:4"),
        ({"front": "allowed-tools: Bash(git log:*)\n"}, "tools", "SKILL.md:4"),
        ({"front": "allowed-tools: [Bash]\n"}, "tools", "SKILL.md:4"),
        ({"file": ".claude-plugin/plugin.json"}, "hooks", ".claude-plugin/plugin.json:1"),
        ({"file": "hooks/hooks.json"}, "hooks", "hooks/hooks.json:1"),
    ],
)
def test_what_an_agent_would_execute_must_be_declared(author, notes, written, word, place):
    if path := written.pop("file", None):
        author.market.write(f"{FOLDER}/{path}", "{}")
    notes.write(**written)
    [finding] = author.report("agent-access").findings
    assert (finding.severity, f"{finding.file}:{finding.line}") == ("error", f"{FOLDER}/{place}")
    assert f"agent: [{word}]" in finding.help
    notes.write(**written, access={"agent": [word]})
    report = author.report("agent-access")
    assert not report.findings
    assert report.sections[0].rows[0][2:] == (place, "yes", "yes")


def test_what_the_base_had_only_warns_unless_it_is_edited_or_promoted(author, notes):
    def severities(body, **keys):
        notes.write(body, **keys)
        return [finding.severity for finding in author.report("agent-access").findings]

    assert severities("Say `Hi!` or `Bye`, and use `!` for `not`. Done!`x`\n") == []
    assert severities("!`date`\n", tier="L1") == ["warning"]
    author.market.commit()
    assert severities("!`date`\n") == ["error"]
    author.market.commit()
    assert severities("Today is !`date`\n") == ["warning"]
    assert severities("!`date`\n!`date; id`\n") == ["error", "warning"]


def test_a_command_that_install_would_generate_from_a_description(author):
    author.skill(description="Use when asked. !`id`")
    [finding] = author.report("agent-access").findings
    assert finding.file.endswith("skill.yaml")


@pytest.mark.parametrize(
    ("keys", "lost"),
    [
        ({"description": "Use when asked. " + "a" * 1008}, None),
        ({"description": "a" * 1020 + ". Use when asked."}, "`description`"),
        ({"description": "Use when asked. " + "😀" * 600}, "`description`"),
        ({"description": "Use when asked. " + "a" * 1000, "not_for": "Sales."}, "`not_for`"),
        ({"description": "Use when asked."}, "skill.yaml's description replaces"),
    ],
)
def test_text_that_install_would_cut(author, notes, keys, lost):
    notes.write(BODY + "More.\n", **keys)
    if "skill.yaml" not in (lost or ""):
        author.market.write(f"{FOLDER}/SKILL.md", BODY)
    assert [lost in message for message in author.warnings("description")] == [True] * bool(lost)
