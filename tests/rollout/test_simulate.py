def endings(market, *options):
    found = market.json("rollout", "simulate", "--runs", 60, *options)
    return {each["state"]: each for each in found["endings"]}


def test_a_healthy_version_is_promoted_and_a_broken_one_harms_few(market):
    healthy = endings(market)["promoted"]
    broken = endings(market, "--canary-rate", "100%")["rolled_back"]

    assert healthy["chance"] > 0.9
    assert healthy["median_seconds"] > 2.5 * 3600
    assert healthy["mean_sessions_harmed"] == 0
    assert broken["chance"] == 1
    assert 2 <= broken["mean_sessions_harmed"] < 6


def test_low_traffic_needs_its_own_plan(market):
    quiet = ("query_order", "--sessions-per-day", 50)
    assert endings(market, *quiet)["inconclusive"]["chance"] > 0.5
    plan = {"steps": [{"percent": 25, "hold": "1d"}, {"percent": 50}], "margin": 0.05}
    market.write("rollout/query-order.yaml", plan)
    assert endings(market, *quiet)["promoted"]["chance"] > 0.85


def test_it_prints_a_table_and_refuses_bad_input(market):
    assert "rolled back" in market.cli("rollout", "simulate", "--runs", 5).output
    assert "such as 2%" in market.cli("rollout", "simulate", "--canary-rate", 5, exit_code=2).output
    market.write("mine.yaml", "margin: -1")
    assert (
        "mine.yaml:1" in market.cli("rollout", "simulate", "--plan=mine.yaml", exit_code=1).output
    )
