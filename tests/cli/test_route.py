from tests.support.listings import card


def test_route_shows_why_and_names_a_replacement(market):
    market.skill("query_order", **card("query_order"), status="deprecated", replaced_by="trace_it")
    market.skill("check_weather", **card("check_weather"), domain="world")
    output = market.cli("route", "查物流, tracking").stdout
    assert "物流, tracking" in output
    assert "deprecated: use trace_it" in output
    (row,) = market.json("route", "weather of my order", "--domain", "world")
    assert (row["name"], row["version"], row["words"]) == ("check_weather", "1.0.0", ["weather"])


def test_route_goes_on_past_a_broken_skill(market):
    market.skill("query_order", **card("query_order"))
    market.write("skills/shop/broken/skill.yaml", "name: [")
    result = market.cli("route", "order status")
    assert "query_order" in result.stdout
    assert "skills/shop/broken/skill.yaml" in result.stderr


def test_bad_requests(market):
    assert "There are no skills" in market.cli("route", "order").stdout
    market.skill("query_order")
    assert market.json("route", "🙂") == market.json("route", "") == []
    assert "No skill fits" in market.cli("route", "volcanoes").stdout
    assert "longer than 20,000" in market.cli("route", "order " * 20_000, exit_code=1).stderr
