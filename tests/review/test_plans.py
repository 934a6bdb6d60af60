import pytest

PLAN = "rollout/query_order.yaml"


@pytest.fixture
def released(author):
    author.skill()
    author.market.commit()
    return author


def rollouts(author):
    return [row for section in author.report("rollout-plan").sections for row in section.rows]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("steps:\n- {percent: 25}\n- {percent: 5}\n", 3, "must rise"),
        ("steps:\n- {percent: 150}\n", 2, "at most 99"),
        ("start: auto\nalways_canary: [nobody]\n", 2, "unknown team"),
        ("start: auto\nactive_version: 9.9.9\n", 2, "not an L2 or L3 release"),
    ],
)
def test_a_bad_plan_is_refused_with_its_line(released, text, line, cause):
    released.market.write(PLAN, text)
    [finding] = released.report().findings
    assert (finding.rule, finding.severity, finding.line) == ("rollout-plan", "error", line)
    assert cause in finding.message


@pytest.mark.parametrize("pin", ["1.0.0", "1.1.0"])
def test_a_pin_may_name_an_earlier_version_or_this_one(released, pin):
    released.skill(version="1.1.0")
    released.market.write(PLAN, {"active_version": pin})
    assert released.errors("rollout-plan") == []
    assert rollouts(released) == [("query_order 1.1.0", f"no rollout: the plan pins {pin}")]


@pytest.mark.parametrize("path", ["rollout/query_ordr.yaml", "rollout/shop/query_order.yaml"])
def test_a_plan_that_would_never_apply(released, path):
    released.market.write(path, "start: manual\n")
    assert released.failed_rules() == {"rollout-plan"}


def test_removing_a_team_that_a_plan_names(released):
    released.market.write(PLAN, "reporters: [support]\n")
    released.market.commit()
    released.market.write("catalog/catalog.yaml", {"teams": {"commerce": {}}})
    assert released.errors("rollout-plan") == ["unknown team 'support'"]


def test_the_summary_says_what_merging_starts(released):
    released.market.write("rollout/defaults.yaml", "steps: [{percent: 10, hold: 1d}]\n")
    released.market.commit()
    released.skill(version="1.1.0")
    released.skill("cancel_order")
    released.skill("draw_chart", tier="L1")
    first, experiment, canary = (what for _, what in rollouts(released))
    assert "stable at once" in first
    assert "no agent" in experiment
    assert canary.startswith("10% for 1d")


@pytest.mark.parametrize(
    ("defaults", "own", "warned"),
    [
        ("", "margin: 0.02\ndeadline: 2d\n", (PLAN, 2, "before `promote_after`")),
        ("", "deadline: 3d\n", (PLAN, 1, "before `promote_after`")),  # the first steps take 90m
        ("", "deadline: 2h\npromote_after: never\n", (PLAN, 1, "before the steps' holds")),
        ("deadline: 5d\n", "promote_after: 7d\n", (PLAN, 1, "of 5d")),
        ("deadline: 2d\n", "margin: 0.02\n", ("rollout/defaults.yaml", 1, "of 2d")),
        ("", "deadline: 2d\npromote_after: never\nwatch: never\n", None),
        ("", "deadline: 2d\nsteps: []\n", None),
    ],
)
def test_a_deadline_that_comes_too_soon_is_a_warning(released, defaults, own, warned):
    released.market.write("rollout/defaults.yaml", defaults or "start: auto\n")
    released.market.write(PLAN, own)
    findings = released.report("rollout-plan").findings
    places = [(each.severity, each.file, each.line) for each in findings]
    assert places == ([("warning", *warned[:2])] if warned else [])
    assert all(warned[2] in each.message for each in findings)


def test_a_judge_that_tests_too_little_or_too_late_is_a_warning(released):
    judge = {"checks": [{"contains": "Total"}]}
    released.market.write(PLAN, {"judge": judge})
    released.skill(version="1.1.0")
    assert released.warnings("rollout-plan") == []
    assert "with a judge (checks on every answer: 1)" in rollouts(released)[0][1]
    released.market.commit()
    released.skill(version="1.2.0")
    weaker = {"checks": [{"matches": ".*"}], "expectations": ["It is right"]}
    released.market.write(PLAN, {"judge": weaker, "window": "1m"})
    assert sorted(each[:30] for each in released.warnings("rollout-plan")) == [
        "a session may be judged by its",
        "no answer can fail this check",
        "the judge changes together wit",
    ]
