"""Which skills a project holds: the members of sets, successors, and what skills require."""

import json
import shutil

import pytest

from tests.support.engineer import write_instructions, write_set, yank
from tests.support.server import free_port


@pytest.fixture
def team(catalog, engineer):
    write_instructions(catalog.market, "check-style")
    write_instructions(catalog.market, "team-only", tier="L2")
    write_set(catalog.market, "write-notes", "team-only")
    catalog.publish()
    assert engineer.connect("@team").stdout.count("following") == 2
    return engineer


def test_a_skill_that_joins_arrives_and_one_that_leaves_goes(catalog, team):
    team.repository.commit()
    team.start()
    team.use()
    write_set(catalog.market, "check-style", "team-only")
    catalog.publish()
    assert "write-notes is no longer among the skills that you follow" in team.start("s2")
    assert team.skills() == ["check-style", "team-only"]
    assert "write-notes was withdrawn" in team.told()[1]
    assert (team.start("s3"), team.repository.git("status", "--porcelain")) == ("", "")


def test_members_stay_while_nothing_is_known_and_go_with_their_set(team):
    shutil.rmtree(team.cache)
    team.start(SKILLRAMP_URL=f"http://127.0.0.1:{free_port()}")
    assert "you have no token" in team.start("s2", SKILLRAMP_TOKEN=None)
    assert team.skills() == ["team-only", "write-notes"]
    team.connect("write-notes")
    assert "comes with @team" in team.connect("--remove", "team-only", exit_code=1).stderr
    assert "no set named 'nothing'" in team.connect("@nothing", exit_code=1).stderr
    team.connect("--remove", "@Team")
    assert team.skills() == ["write-notes"]


def test_a_closed_catalog_is_said_to_give_nothing_without_a_token(catalog, team):
    catalog.market.write("catalog/catalog.yaml", {"anonymous": "none"})
    catalog.publish()
    assert "no token, so you get no skill or update" in team.start("s2", SKILLRAMP_TOKEN=None)


def test_a_member_that_is_locked_or_the_users_own_is_left_alone(catalog, team):
    team.cli("install", "check-style")
    write_instructions(catalog.market, "mine")
    write_set(catalog.market, "check-style", "mine")
    catalog.publish()
    team.repository.write(".claude/skills/mine/SKILL.md", "Mine")
    told = team.start()
    assert "mine is not followed" in told and "check-style" not in told
    assert (team.folder("mine") / "SKILL.md").read_text() == "Mine"


@pytest.mark.parametrize("how", ["renamed", "replaced"])
def test_a_follower_gets_the_successor_and_is_told_once(catalog, engineer, how):
    engineer.connect("write-notes")
    if how == "renamed":
        shutil.rmtree(catalog.market.root / "skills/shop/write-notes")
    else:
        write_instructions(
            catalog.market, version="1.0.1", status="deprecated", replaced_by="notes"
        )
    write_instructions(
        catalog.market, "notes", description="Use when the user asks to write-notes."
    )
    catalog.publish()
    assert engineer.start() == "skillramp: write-notes is replaced by notes, which you now follow."
    assert (engineer.skills(), engineer.start("s2")) == (["notes"], "")


@pytest.fixture
def chain(catalog, engineer):
    """`publish` requires `check-style`, which requires `write-notes`."""
    write_instructions(catalog.market, "check-style", requires=["write-notes"])
    write_instructions(catalog.market, "publish", requires=["check-style"])
    catalog.publish()
    return engineer


def test_requirements_are_followed_for_as_long_as_they_are_needed(chain):
    chain.connect("publish")
    assert chain.skills() == ["check-style", "publish", "write-notes"]
    chain.connect("--remove", "publish")
    assert chain.skills() == []


def test_requirements_are_locked_too_unless_they_are_followed_or_gone(catalog, chain):
    def locked():
        return list(json.loads((chain.root / "skillramp.lock").read_bytes())["skills"])

    chain.cli("install", "publish", "--dir", ".claude/skills")
    assert chain.skills() == locked() == ["check-style", "publish", "write-notes"]
    chain.cli("install", "--remove", "write-notes")
    chain.cli("install")
    assert locked() == ["check-style", "publish"]
    chain.connect("write-notes")
    chain.cli("install", "--update")
    assert locked() == ["check-style", "publish"]
    yank(catalog, "1.0.0")
    assert (
        "requires write-notes, which you cannot get"
        in chain.cli("install", "publish", "check-style").stderr
    )
