"""What a check-in tells a follower to hold: sets, successors and requirements."""

import shutil

import pytest
import sqlalchemy as sa

from skillramp.catalog.store.tables import catalog as catalog_table
from skillramp.catalog.sync import scan
from tests.catalog.site.shop import read, text
from tests.support.catalog import Catalog

TEAMS = {"commerce": {}, "support": {}}


def skill(market, name, version="1.0.0", *, like=None, **keys):
    code = f"def run(params):\n    text = '{like or name}'\n    return {{'{like or name}': text}}\n"
    return market.skill(name, version, code=code, **keys)


def rename(market, old, new, like=None, **keys):
    shutil.rmtree(market.root / "skills/shop" / old)
    return skill(market, new, like=like or old, **keys)


def write_sets(market, **sets):
    market.write("catalog/catalog.yaml", {"teams": TEAMS, "sets": sets})


def check_in(catalog, *follow, by="agent", **body):
    return catalog.post("/api/v1/check-in", by, follow=follow, **body).json


def resolved(catalog, *follow, **options):
    return check_in(catalog, *follow, **options)["resolved"]


def test_a_set_takes_skills_by_name_domain_and_tag(catalog):
    market = catalog.market
    skill(market, "named_one")
    skill(market, "in_domain", domain="python")
    skill(market, "tagged", tags=["Review"])
    skill(market, "other")
    skill(market, "draft", domain="python", tier="L1")
    skill(market, "off", domain="python", status="disabled")
    write_sets(market, back_end=["Named-One", "domain:python", "Tag: review", "typo"], empty=None)
    catalog.publish()
    answer = check_in(catalog, "@Back-End", "@empty", "@none", "none", session="s")
    assert answer["resolved"] == {"@Back-End": ["in_domain", "named_one", "tagged"], "@empty": []}
    assert {name: each["version"] for name, each in answer["skills"].items()} == dict.fromkeys(
        answer["resolved"]["@Back-End"], "1.0.0"
    )

    known = {"session": "s", "known": check_in(catalog, "@back_end", session="s")["fingerprint"]}
    catalog.post("/api/v1/check-in", "agent", follow=["@back_end"], status=204, **known)
    skill(market, "other", "1.0.1", tags=["review"])
    shutil.rmtree(market.root / "skills/python/in_domain")
    catalog.publish()
    assert resolved(catalog, "@back_end", **known) == {
        "@back_end": ["named_one", "other", "tagged"]
    }


def test_nothing_hidden_shows_in_a_set_a_successor_or_a_requirement(catalog):
    market, outsider = catalog.market, catalog.token("outsider", teams=["support"])
    skill(market, "secret", tier="L2")
    skill(market, "open", requires=["secret"])
    skill(market, "old", status="deprecated", replaced_by="secret")
    write_sets(market, mixed=["secret", "open"], private=["secret"])
    catalog.publish()
    asked = ("@mixed", "@private", "old")
    answer = check_in(catalog, *asked, by=outsider)
    assert answer["resolved"] == {"@mixed": ["open"], "old": ["old"]}
    assert "secret" not in str(answer)
    assert resolved(catalog, *asked) == {
        "@mixed": ["open", "secret"],
        "@private": ["secret"],
        "old": ["secret"],
    }


def test_followers_get_the_last_usable_skill_of_a_chain(catalog):
    chains = {
        "a": ("deprecated", "b"),
        "b": ("disabled", "c"),
        "c": ("deprecated", "draft"),
        "stuck": ("disabled", "draft"),
        "lost": ("deprecated", "nowhere"),
        "into": ("deprecated", "ping"),
        "ping": ("deprecated", "pong"),
        "pong": ("deprecated", "ping"),
    }
    for name, (status, successor) in chains.items():
        skill(catalog.market, name, status=status, replaced_by=successor)
    skill(catalog.market, "draft", tier="L1")
    catalog.publish()
    answer = check_in(catalog, *chains)
    assert answer["resolved"] == {
        **{name: ["c"] for name in "abc"},
        "stuck": [],
        "lost": ["lost"],
        "into": ["ping"],
        "ping": ["ping"],
        "pong": ["pong"],
    }
    assert (answer["skills"]["a"]["successor"], answer["skills"]["c"]["successor"]) == ("c", None)
    # A hook that knows nothing of successors keeps the skill that it asked for.
    assert answer["skills"]["a"]["version"] == "1.0.0"


def test_requirements_are_those_of_the_version_to_hold(catalog):
    market = catalog.market
    skill(market, "top", requires=["old", "gone"])
    skill(market, "old", status="deprecated", replaced_by="new", requires=["top", "base"])
    skill(market, "gone", status="disabled", replaced_by="heir")
    for name in ("new", "heir", "base", "later"):
        skill(market, name)
    catalog.publish()
    skill(market, "top", "2.0.0", requires=["later"])
    catalog.publish()
    answer = check_in(catalog, "top")
    assert answer["resolved"] == {"top": ["top", "old", "heir", "base"]}
    assert answer["skills"]["top"]["requires"] == ["old", "heir"]
    catalog.steer("promote", "top")
    assert resolved(catalog, "top") == {"top": ["top", "later"]}


@pytest.mark.both_databases
def test_renames_are_followed_however_the_syncs_fall(catalog, tmp_path):
    market = catalog.market
    for name in ("a", "deleted", "original", "retired", "heir"):
        skill(market, name)
    write_sets(market, team=["a"])
    catalog.publish()
    rename(market, "a", "b")
    skill(market, "copy", like="original")
    skill(market, "retired", "1.0.1", status="deprecated", replaced_by="heir")
    market.commit()
    rename(market, "b", "c", like="a")
    for name in ("deleted", "original", "retired"):
        shutil.rmtree(market.root / "skills/shop" / name)
    catalog.publish()
    expected = {"a": ["c"], "b": ["c"], "@team": ["c"], "retired": ["heir"]}
    assert resolved(catalog, *expected) == expected
    assert resolved(catalog, "deleted", "original") == {"deleted": [], "original": []}

    rebuilt = Catalog(market, f"sqlite:///{tmp_path / 'rebuilt.db'}")
    rebuilt.publish()
    assert resolved(rebuilt, *expected) == expected
    rebuilt.store.close()

    skill(market, "a")
    skill(market, "b", "1.1.0")
    catalog.publish()
    assert resolved(catalog, "a", "b") == {"a": ["a"], "b": ["b"]}


def test_a_rename_that_was_refused_at_first_is_followed(catalog):
    skill(catalog.market, "a")
    catalog.publish()
    rename(catalog.market, "a", "b", tier="L9")
    assert catalog.publish().refused
    skill(catalog.market, "b", like="a")
    catalog.publish()
    assert resolved(catalog, "a") == {"a": ["b"]}


def test_the_first_sync_after_a_migration_finds_earlier_renames(catalog, monkeypatch):
    skill(catalog.market, "a")
    catalog.publish()
    rename(catalog.market, "a", "b")
    with monkeypatch.context() as patch:
        patch.setattr(scan.Renames, "end_commit", lambda self: {})
        catalog.publish()
    assert resolved(catalog, "a") == {"a": []}
    with catalog.store.write() as connection:
        connection.execute(sa.update(catalog_table).values(plan_files=None))
    catalog.node.sync()
    assert resolved(catalog, "a") == {"a": ["b"]}


def test_the_site_lists_each_set_as_its_reader_would_get_it(catalog):
    skill(catalog.market, "secret", tier="L2")
    skill(catalog.market, "open", requires=["base"])
    skill(catalog.market, "base")
    write_sets(catalog.market, mixed=["secret", "open"], private=["secret"])
    catalog.publish()
    assert catalog.get("/api/v1/sets").json["sets"] == [
        {"name": "mixed", "skills": ["open"], "required": ["base"]}
    ]
    page = text(read(catalog, "/sets"), "main")
    assert "skillramp connect claude @mixed" in page
    assert "secret" not in page and "@private" not in page
    assert "secret" in text(read(catalog, "/sets", "agent"), "#set-private")
