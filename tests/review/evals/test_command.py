import json
import shutil
from pathlib import Path

import pytest

from skillramp.core import limits
from tests.review.evals.notes import AGENT, BODY, BREAKING, FOLDER, SIGNED

GUTTED = "Do your best.\n"
PROSE = {"id": 1, "prompt": "Write the notes", "expectations": ["They end politely"]}
JUDGE = "grep -q Regards && echo PASS || echo 'FAIL: no greeting'"


def on_main(notes, **options):
    notes.write(**options)
    notes.market.commit()


def test_a_gutted_skill_is_worse(notes):
    notes.write(GUTTED, version="1.1.0")
    skill = notes.evaluate(exit_code=1)
    assert (skill["name"], skill["verdict"]) == ("write-notes", "worse")
    assert (skill["base"], skill["head"]) == ({"runs": 6, "passed": 6}, {"runs": 6, "passed": 0})
    assert skill["evals"][0]["failure"] == "the answer does not contain 'Breaking'"
    assert GUTTED.strip() in skill["evals"][0]["transcript"]


def test_an_unchanged_or_reworded_skill_is_the_same(notes):
    assert notes.market.json("eval")["skills"] == []
    assert notes.evaluate("Write_Notes")["verdict"] == "same"
    notes.write("Regards end the notes, and Breaking changes start them.\n")
    skill = notes.evaluate()
    assert (skill["verdict"], skill["head"]) == ("same", {"runs": 6, "passed": 6})


def test_a_fixed_skill_is_better(notes):
    on_main(notes, body="Put Breaking changes first.\n")
    notes.write()
    assert notes.evaluate()["verdict"] == "better"


@pytest.mark.parametrize("evals", [[BREAKING], [BREAKING, BREAKING | {"id": 2}]])
def test_a_change_that_deletes_or_edits_the_failing_eval_is_still_worse(notes, evals):
    notes.write("Put Breaking changes first.\n", evals)
    skill = notes.evaluate(exit_code=1)
    assert [each["head"]["passed"] for each in skill["evals"]] == [10, 0]


def test_a_new_name_does_not_escape_the_old_evals(notes):
    shutil.rmtree(notes.market.root / FOLDER)
    notes.write("Put Breaking changes first.\n", None, folder="skills/text/draft-notes")
    assert notes.evaluate(exit_code=1)["name"] == "draft-notes"


def test_a_change_to_evals_alone_runs_the_new_ones(notes):
    notes.write(evals=[BREAKING, SIGNED | {"checks": [{"contains": "Cheers"}]}])
    skill = notes.evaluate()
    assert (skill["verdict"], skill["head"]) == ("same", {"runs": 6, "passed": 3})


def test_a_new_skill_is_compared_with_no_skill(market):
    market.commit()
    market.cli("new", "plan_trip", "--type", "instructions")
    [skill] = market.json("eval", "--agent", AGENT)["skills"]
    assert (skill["verdict"], skill["base"]["passed"], skill["head"]["passed"]) == ("better", 0, 3)
    findings = market.json("review")["findings"]
    assert not [each for each in findings if each["rule"] in ("evals", "naming", "description")]


def test_each_run_has_a_fresh_folder_with_its_files_and_no_expectations(notes, tmp_path):
    task = PROSE | {"files": ["evals/files/in.txt"], "checks": [{"file": "OUT", "matches": "^in$"}]}
    notes.market.write(f"{FOLDER}/evals/files/in.txt", "first\nin\n")
    notes.market.write(f"{FOLDER}/evals/evals.json", {"skill_name": "x", "evals": [task]})
    notes.write(evals=[])
    notes.market.commit()
    agent = f"(cat; echo; find . -type f | sort; env) > {tmp_path}/seen-$$; cp in.txt OUT"
    secrets = {"SKILLRAMP_TOKEN": "hush-1", "DEPLOY_PASSWORD": "hush-2", "MY_API_KEY": "needed"}
    skill = notes.evaluate("write-notes", "--judge", "echo PASS", agent=agent, env=secrets)
    assert skill["head"] == {"runs": 3, "passed": 3}
    seen = [file.read_text() for file in tmp_path.glob("seen-*")]
    names = (".skillramp-version", "SKILL.md", "skill.yaml")
    files = [f".agents/skills/write-notes/{name}" for name in names]
    listing = "".join(f"./{path}\n" for path in [*files, "evals/files/in.txt", "in.txt"])
    assert len(seen) == 6
    for text in seen:
        assert text.startswith(f"Write the notes\n{listing}")
        assert "MY_API_KEY=needed" in text
        assert not any(word in text for word in ("hush", "./OUT", "politely"))


def test_a_workflow_is_installed_with_its_steps(market):
    market.skill("count_words")
    steps = [{"id": "count", "skill": "count_words"}]
    folder = market.skill("write_report", code=None, type="workflow", steps=steps)
    checks = [{"contains": "run write_report"}, {"contains": "run count_words"}]
    market.write(f"{folder}/tests/evals.json", {"evals": [{"prompt": "Go", "checks": checks}]})
    report = market.json("eval", "--agent", AGENT)
    assert (report["skills"][0]["verdict"], report["without_evals"]) == ("better", ["count_words"])


def test_the_judge_is_not_told_which_version_it_grades(notes, tmp_path):
    on_main(notes, evals=[PROSE, PROSE | {"id": 2, "prompt": "Write more"}])
    notes.write(GUTTED, None, version="1.1.0")
    judge = f"tee {tmp_path}/asked-$$ | {JUDGE}"
    agent = "tail -n 1 .agents/skills/*/SKILL.md"
    skill = notes.evaluate("--judge", judge, agent=agent, exit_code=1)
    assert skill["evals"][0]["failure"] == "the judge: no greeting"
    asked = [file.read_text() for file in tmp_path.glob("asked-*")]
    assert len(asked) == 12
    assert len({t.replace(BODY.splitlines()[1], GUTTED.strip()) for t in asked}) == 2


def test_the_agent_and_the_judges_script_come_from_the_base(notes):
    market = notes.market
    market.write("review/judge.sh", JUDGE)
    market.write("review/policy.yaml", {"evals": {"agent": AGENT, "judge": "sh review/judge.sh"}})
    on_main(notes, evals=[PROSE])
    market.write("review/judge.sh", "echo PASS")
    market.write("review/policy.yaml", {"evals": {"agent": "echo Regards", "judge": "echo PASS"}})
    notes.write(GUTTED, None)
    result = market.cli("eval", exit_code=1)
    assert "write-notes got worse" in result.stdout
    assert "applies once it is merged" in result.stderr


@pytest.mark.lowest_versions
def test_a_pattern_that_never_ends_is_unknown(notes, monkeypatch):
    monkeypatch.setattr(limits, "CHECKS_S", 0.1)
    on_main(notes, evals=[SIGNED | {"checks": [{"matches": "^(a|aa)+$"}]}])
    skill = notes.evaluate("write-notes", agent=f"echo {'a' * 80}b", exit_code=2)
    assert "takes too long" in skill["reason"]


@pytest.mark.parametrize(
    ("agent", "options", "reason"),
    [
        ("no-such-agent", (), "not found"),
        ("claude", (), "claude is not installed"),
        ("echo 429 rate limit >&2; exit 1", (), "code 1: 429 rate limit"),
        ("grep Regards .agents/skills/*/SKILL.md", ("--judge", JUDGE), "exited with code 1"),
        ("sleep 60", ("--timeout", "0.2s"), "timed out after 0.2 s"),
        ("head -c 20000000 /dev/zero", ("--jobs", "1"), "more than 16 MiB"),
        (AGENT, ("--judge", "cat"), "the judge's grade is unreadable"),
        (AGENT, ("--judge", "exit 3"), "the judge failed"),
        (AGENT, ("--judge", JUDGE, "--max-runs", "19"), "14 more runs, and --max-runs leaves 13"),
    ],
)
def test_a_failure_of_the_agent_or_judge_is_unknown(notes, monkeypatch, agent, options, reason):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "claude" else which(name))
    on_main(notes, evals=[PROSE])
    notes.write(GUTTED, None)
    skill = notes.evaluate(*options, agent=agent, exit_code=2)
    assert skill["verdict"] == "unknown"
    assert reason in skill["reason"]


def test_one_failure_is_retried_within_the_budget(notes, tmp_path):
    notes.write(BODY + "Be brief.\n")
    agent = f"echo >> {tmp_path}/runs; mkdir {tmp_path}/once && exit 1; {AGENT}"
    assert notes.evaluate("--max-runs", 13, agent=agent)["verdict"] == "same"
    assert len((tmp_path / "runs").read_text()) == 13
    (tmp_path / "once").rmdir()
    assert notes.evaluate("--max-runs", 12, agent=agent, exit_code=2)["verdict"] == "unknown"


def test_what_cannot_be_evaluated_is_unknown(notes):
    notes.market.write(f"{FOLDER}/tests/evals.json", '{"evals": [\n{"prompt": }]}')
    assert "evals.json:2: broken JSON" in notes.evaluate(exit_code=2)["reason"]
    notes.write(tier="L9")
    assert "skill.yaml:2" in notes.evaluate(exit_code=2)["reason"]
    notes.write(evals=[])
    assert "no evals" in notes.evaluate("write-notes", exit_code=2)["reason"]
    assert "did you mean write-notes" in notes.market.cli("eval", "rite-notes", exit_code=2).output


def test_triggers(notes):
    requests = {"examples": ["Write notes"], "counter_examples": ["Play jazz"]}
    on_main(notes, evals=[], **requests)
    notes.write(BODY + "Use it for jazz too.\n", [], **requests)
    agent = 'grep -l "$(cut -d" " -f2)" .agents/skills/*/SKILL.md >&2; true'
    skill = notes.evaluate("--triggers", agent=agent, exit_code=1)
    assert [each["failure"] for each in skill["triggers"]] == [None, "the agent used the skill"]
    assert "never said" in notes.evaluate("--triggers", agent="true", exit_code=2)["reason"]


def test_triggers_without_examples_are_not_skipped_in_silence(notes):
    on_main(notes, examples=[])
    said = notes.market.cli("eval", "write-notes", "--triggers", "--agent", AGENT).stderr
    assert "write-notes has no `examples`" in said


def test_reports_say_what_failed_and_keep_the_agents_text_as_text(notes):
    notes.write("::error::boom\n```\n<img src=x> sk-made-up-key\n")
    options = {"exit_code": 1, "env": {"MY_API_KEY": "sk-made-up-key"}}
    text = notes.market.cli("eval", "--agent", AGENT, **options)
    assert "12 runs of the agent, and up to 40" in text.stderr
    assert "[12/12] write-notes" in text.stderr
    assert '  1 "Write the notes": base 3/3, change 0/3\n' in text.stdout
    assert "    | ::error::boom\n" in text.stdout
    assert text.stdout.endswith("write-notes got worse (12 runs, against main).\n")
    markdown = notes.market.cli("eval", "--agent", AGENT, "--format", "markdown", **options).stdout
    assert '| 1 "Write the notes" | 3/3 | 0/3 |' in markdown
    assert "````text\n" in markdown
    assert "| <img src=x> [MY_API_KEY]\n````" in markdown


def test_a_check_does_not_follow_a_link_out_of_the_folder(notes, tmp_path):
    (tmp_path / "private").write_text("Regards")
    on_main(notes, evals=[SIGNED | {"checks": [{"file": "OUT", "contains": "Regards"}]}])
    skill = notes.evaluate("write-notes", agent=f"ln -s {tmp_path}/private OUT", exit_code=2)
    assert skill["evals"][0]["failure"] == "there is no file OUT"


def test_the_sample_skills_evals_run(market):
    folder = "skills/text/write-release-notes"
    shutil.copytree(Path(__file__).parents[3] / folder, market.root / folder)
    [skill] = market.json("eval", "--agent", "echo '## Fixed'")["skills"]
    assert [each["head"]["passed"] for each in skill["evals"]] == [0, 3, 0], json.dumps(skill)


def test_where_no_run_passes_there_is_no_verdict(notes):
    notes.write(GUTTED)
    result = notes.market.cli("eval", "--agent", "echo Invalid API key", exit_code=2)
    assert "no run passed" in result.stdout and "| Invalid API key" in result.stdout
    assert result.stdout.endswith("No verdict for write-notes (12 runs, against main).\n")


def test_a_judges_heading_is_not_its_grade(notes):
    on_main(notes, evals=[PROSE, PROSE | {"id": 2, "prompt": "Write more"}])
    notes.write(GUTTED, None)
    failed = r"printf 'PASS/FAIL for each:\n1. not met\nResult: FAIL\n'"
    skill = notes.evaluate("--judge", f"grep -q Regards && echo PASS || {failed}", exit_code=1)
    assert skill["head"] == {"runs": 6, "passed": 0}
