import pytest


def endings(market, *options):
    found = market.json("rollout", "simulate", "--runs", 30, *options)
    return {each["state"]: each for each in found["endings"]}


def test_a_healthy_version_is_promoted_and_a_broken_one_harms_few(market):
    healthy = endings(market, "--runs", 100)["promoted"]
    broken = endings(market, "--canary-rate", "100%")["rolled_back"]

    assert healthy["chance"] > 0.9
    assert healthy["median_seconds"] > 2.5 * 3600
    assert healthy["mean_sessions_harmed"] == 0
    assert broken["chance"] == 1
    assert 2 <= broken["mean_sessions_harmed"] < 6


def test_low_traffic_needs_no_plan_of_its_own(market):
    quiet = ("query_order", "--sessions-per-day", 20)
    found = market.json("rollout", "simulate", "--runs", 60, *quiet)
    assert found["endings"][0]["chance"] > 0.9
    assert found["promoted_on_time"] > 0.9
    market.write("rollout/query-order.yaml", {"promote_after": "never"})
    assert endings(market, *quiet)["inconclusive"]["chance"] > 0.9


def test_a_known_measure_needs_no_plan_and_a_plan_without_steps_harms_everyone(market):
    assert endings(market, "--measure", "correct=10%:60%")["rolled_back"]["chance"] == 1
    market.write("rollout/defaults.yaml", {"steps": [], "measures": {"correct": "ignore"}})
    refused = market.cli("rollout", "simulate", "--measure=correct=0:1", exit_code=2)
    assert "no measure named 'correct' decides" in refused.output
    harmed = endings(market, "--canary-rate", "11%")["promoted"]["mean_sessions_harmed"]
    assert harmed == pytest.approx(30 * 2000 * 0.1)


def test_it_prints_a_table_and_refuses_bad_input(market):
    assert "rolled back" in market.cli("rollout", "simulate", "--runs", 5).output
    assert "such as 2%" in market.cli("rollout", "simulate", "--canary-rate", 5, exit_code=2).output
    market.write("mine.yaml", "margin: -1")
    assert (
        "mine.yaml:1" in market.cli("rollout", "simulate", "--plan=mine.yaml", exit_code=1).output
    )
