"""Running a judge's checks, and choosing its sample."""

import os

import pytest

from skillramp.core import limits
from skillramp.core.checks import Check
from skillramp.core.judge import is_in_sample, run_checks


def judge_with(*checks):
    return {"checks": list(checks), "expectations": [], "sample": 0}


def outcome(check, answer="", project=None):
    found = run_checks(judge_with(check), answer, project)
    return found.get("not_judged") or found["values"]["correct"]


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        (Check(contains="## 变更\n- a"), True),
        (Check(contains="## breaking"), False),
        (Check(not_contains="- a"), False),
        (Check(matches="^## 变更$"), True),
        (Check(not_matches=r"^- \w$"), False),
        (Check(not_matches="TODO|FIXME"), True),
    ],
)
def test_an_answer_or_a_file_is_checked_however_it_was_saved(tmp_path, check, passes):
    text = "\ufeff## 变更\r\n- a\r\n"
    (tmp_path / "NOTES.md").write_bytes(text.encode())
    assert outcome(check, text) is passes
    assert outcome(check | {"file": "NOTES.md"}, "", tmp_path) is passes


@pytest.mark.parametrize(("part", "answer"), [("caf\xe9", "cafe\u0301"), ("cafe\u0301", "caf\xe9")])
def test_an_accent_is_found_in_either_of_its_forms(part, answer):
    assert outcome(Check(contains=part), answer) is True
    assert outcome(Check(not_contains=part), answer) is False


@pytest.mark.parametrize("file", ["link", "up/secret", "../secret", "loop", "pipe", "{}/secret"])
def test_a_check_reads_only_plain_files_inside_the_project(tmp_path, file):
    (tmp_path / "secret").write_text("key")
    (project := tmp_path / "project").mkdir()
    for name, target in (("link", "../secret"), ("up", ".."), ("loop", "loop")):
        (project / name).symlink_to(target)
    os.mkfifo(project / "pipe")
    assert outcome(Check(file=file.format(tmp_path), contains="key"), "", project) is False


def test_without_a_project_only_the_answer_is_checked():
    judge = judge_with(Check(file="NOTES.md"), Check(contains="a"))
    assert run_checks(judge, "b", None)["failed"] == (1,)
    assert outcome(Check(file="NOTES.md")) == "judge_no_project"


def test_a_slow_pattern_gives_no_result(monkeypatch):
    monkeypatch.setattr(limits, "CHECKS_S", 0.05)
    assert outcome(Check(matches="^(a|aa)+$"), "a" * 80 + "b") == "judge_slow_pattern"


@pytest.mark.parametrize(("sample", "least", "most"), [(0, 0, 0), (0.2, 170, 230), (1, 1000, 1000)])
def test_the_sample_is_that_share_of_sessions(sample, least, most):
    judge = {"checks": [], "expectations": ["Short"], "sample": sample}
    assert least <= sum(is_in_sample(judge, f"s{number}") for number in range(1000)) <= most
