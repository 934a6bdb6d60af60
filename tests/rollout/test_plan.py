import pytest

from skillramp.core.durations import duration, seconds
from skillramp.core.errors import InvalidFile
from skillramp.core.reasons import reason
from skillramp.rollout.branch_changes import follow
from skillramp.rollout.plan import Plan, Step, make_plan, read_plan_keys
from skillramp.rollout.release_history import BranchTip, ReleaseHistory, RolloutUpdate
from skillramp.rollout.state import Rollout

CLEAN = """\
steps:
  - {percent: 5, hold: 30m}
  - {percent: 50, hold: 1h, approve: true}
margin: 0.05
"""


def read(text, file="rollout/query_order.yaml"):
    raw = text if isinstance(text, bytes) else text.encode()
    return read_plan_keys(raw, file, teams=["commerce"], versions=["1.2.0"])


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n"),
        "# 灰度发布\n---\n" + CLEAN.replace("steps", "Steps").replace("true", "Yes"),
        CLEAN.replace("5,", "5%,").replace("30m", "30 minutes").replace("1h", '"1H"'),
    ],
)
def test_a_plan_reads_the_same_however_it_was_saved(saved):
    assert make_plan(read(saved)) == Plan(steps=(Step(5, 1800), Step(50, 3600, True)), margin=0.05)


def test_a_skills_keys_override_the_defaults():
    plan = make_plan(read("window: 1m\nmargin: 0.2"), read("margin: 0.1"))
    assert (plan.window_s, plan.margin, plan.steps) == (60, 0.1, Plan().steps)


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("steps:\n- percent: 25\n- percent: 5", 3, "5% follows 25%"),
        ("steps:\n- percent: 5\n- percent: 150%", 3, "at most 99"),
        ("start: auto\nalways_canary: [comerce]", 2, "did you mean 'commerce'"),
        ("\nactive_version: 9.0.0", 2, "choose one of 1.2.0"),
        ("active_version: 1.2", 1, "three parts"),
        ("window: 10", 1, "with a unit"),
        ("deadline: 0s", 1, "zero"),
        ("step: []", 1, "did you mean 'steps'"),
        ("judge:\n  checks:\n  - contains: ## Breaking", 3, "starts with `#`"),
        ("judge:\n  checks:\n  - file: NOTES.md\n    contains: ## New", 4, "starts with `#`"),
        ("Judge:\n  Checks:\n  - contains: a\n    Not-Contains: null", 4, "null as no text"),
        ("judge:\n  checks:\n  - contains: Closes #12", 3, "ends at the `#`, after 'Closes'"),
        ("judge:\n  expectations:\n  - Uses ## headings", 3, "ends at the `#`, after 'Uses'"),
        ("judge:\n  checks:\n  - contains: “## 变更”", 3, "curly quotes"),
        ("judge:\n  checks: [{contains: ## New}]\n", 2, "around text that has a `#`"),
        ('judge:\n  checks: [{file: "a", matches: "^\\d+"}]\n', 2, "in single quotes"),
        (
            "judge:\n  checks:\n  - contains: a\n  - matches: (a",
            4,
            "not a usable regular expression",
        ),
        ("judge:\n  checks: [{file: ../.env}]", 2, "not a path inside"),
        ("judge:\n  expectations: [Short]\n  sample: 20", 3, "at most 1"),
        ("judge:\n  sample: 0.5", 2, "nothing to test"),
    ],
)
def test_a_bad_plan_is_refused_with_its_line(text, line, says):
    with pytest.raises(InvalidFile, match=says) as refused:
        read(text)
    assert refused.value.problems[0].line == line


def test_a_judge_may_have_comments_and_quoted_signs():
    text = """judge:  # for both arms
      checks:
      - contains: Breaking # the heading
      - {contains: "“Closes” #12", not_matches: "\\bTODO\\b"}  #tidy
      expectations:
      - “变更”在前，然后是“修复”
    """
    judge = make_plan(read_plan_keys(text.encode(), "rollout/a.yaml")).judge
    assert judge["checks"] == [
        {"contains": "Breaking"},
        {"contains": "“Closes” #12", "not_matches": r"\bTODO\b"},
    ]
    assert judge["expectations"] == ["“变更”在前，然后是“修复”"]


def test_a_pin_cannot_be_a_default():
    with pytest.raises(InvalidFile, match="cannot be a default"):
        read("active_version: 1.2.0", "rollout/defaults.yaml")


@pytest.mark.parametrize("text", ["0.5s", "45s", "1m", "1h30m", "14d", "2d3h"])
def test_a_duration_is_shown_as_it_is_written(text):
    assert duration(seconds(text)) == text


def measures(text):
    plan = make_plan(read_plan_keys(f"measures:\n  {text}\n".encode(), "rollout/a.yaml"))
    assert make_plan(plan.file_keys()) == plan
    return [(each.better, each.tolerance, each.per_session) for each in plan.measures]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("steps: {better: lower}", ("lower", 0.2, "mean")),
        ("steps: {better: Lower, per_session: SUM}", ("lower", 0.2, "sum")),
        ("stars: {better: higher}", ("higher", 0, "mean")),
        ("tokens: {tolerance: 2}", ("lower", 2, "sum")),
        ("tokens: {per_session: mean}", ("lower", 0.2, "mean")),
        ("tokens: Ignore", (None, 0, "sum")),
    ],
)
def test_a_measures_defaults(text, expected):
    assert measures(text) == [expected]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cost_usd: {tolerance: 25}", "25 would mean 2,500%.*write 0.25 for 25%"),
        ("score: {tolerance: 1}", "1 would mean 100%"),
        ("steps: {tolerance: 0.1}", "measures.steps.better is missing"),
        ("tokens: off", "the word ignore"),
    ],
)
def test_a_slip_in_a_measure_is_refused_with_its_line(text, words):
    with pytest.raises(InvalidFile, match=f"(?s)a.yaml:2: .*{words}"):
        measures(text)


def test_never_switches_off_the_time_limit_and_the_watch():
    plan = make_plan(read_plan_keys(b"promote_after: Never\nwatch: never\n", "rollout/a.yaml"))
    assert (plan.promote_after_s, plan.watch_s) == (None, None)
    assert make_plan(plan.file_keys()) == plan


def test_a_recheck_forgets_the_scores_of_another_judge():
    old, new = (make_plan({"judge": {"checks": [{"contains": text}]}}) for text in "ab")
    scores = {"errors flag own": [1.0], "measure:correct own": [9.0]}
    recheck = Rollout("a", "1.1.0", "1.0.0", old, reason("on_branch"), 0, 0, earlier_scores=scores)
    tip = BranchTip("a", "1.1.0", "skills/a", "L2")
    update = RolloutUpdate(ReleaseHistory(tip, old, ["1.0.0"]), recheck, 0)
    follow(update, tip, old)
    assert update.rollout.earlier_scores == scores
    follow(update, tip, new)
    assert update.rollout.earlier_scores == {"errors flag own": [1.0]}
