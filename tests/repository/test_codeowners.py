from skillramp.core.settings import Settings
from skillramp.repository.codeowners import is_current, refresh, render

SETTINGS = Settings(
    teams={"operators": {"github": "@acme/ops"}, "shop": {"github": "@acme/shop"}, "quiet": {}}
)
OWNERS = {"skills/b #*": "shop", "skills/a": "shop", "skills/c": "quiet", "skills/d": None}


def test_operators_own_the_settings_and_teams_their_skills():
    assert render(SETTINGS, OWNERS).splitlines()[1:] == [
        "/.github/ @acme/ops",
        "/catalog/ @acme/ops",
        "/review/ @acme/ops",
        "/rollout/ @acme/ops",
        "/skills/a/ @acme/shop",
        "/skills/b???/ @acme/shop",
    ]


def test_an_added_or_removed_skill_makes_it_stale():
    text = render(SETTINGS, OWNERS)
    assert is_current("\ufeff" + text.replace("\n", " \r\n\r\n"), SETTINGS, OWNERS)
    assert not is_current(text, SETTINGS, OWNERS | {"skills/e": "shop"})
    assert not is_current(text, SETTINGS, {})


def test_a_marketplaces_own_lines_are_kept():
    assert not is_current("* @acme/all\n", SETTINGS, OWNERS)
    text = refresh("* @acme/all\n", SETTINGS, OWNERS)
    assert text.startswith("* @acme/all\n")
    assert is_current(text, SETTINGS, OWNERS)
    assert refresh(text, SETTINGS, OWNERS) == text
