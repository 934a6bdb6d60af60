"""Provenance, from commits as GitHub and GitLab write them."""

import pytest

from skillramp.catalog.store.tables import catalog as catalog_table
from skillramp.catalog.store.tables import provenance
from skillramp.catalog.sync.provenance import provenance_of


def git_as(market, author, *args, committer=None):
    emails = {name: f"{name.lower()}@example.com" for name in (author, committer or author)}
    emails["GitHub"] = "noreply@github.com"
    emails["GitHub Enterprise"] = "noreply@git.example.com"
    people = {"author": author, "committer": committer or author}
    options = [
        word
        for role, name in people.items()
        for setting in (f"{role}.name={name}", f"{role}.email={emails[name]}")
        for word in ("-c", setting)
    ]
    market.git(*options, *args)


def commit(market, author, message="Change", committer=None):
    market.git("add", "-A")
    git_as(market, author, "commit", "-qm", message, committer=committer)


def merge(market, version, message, merger):
    """On a branch, Ada and Bo change the skill. Cy changes only its tests, and another skill."""
    market.git("checkout", "-qb", f"v{version}")
    folder = market.skill(version=version)
    commit(market, "Ada")
    market.write(f"{folder}/说明.txt", version)
    commit(market, "Bo")
    market.write(f"{folder}/tests/notes.txt", version)
    market.skill("draw_chart", version)
    commit(market, "Cy")
    market.git("checkout", "-q", "main")
    git_as(market, merger, "merge", "--no-ff", "-m", message, f"v{version}", committer="GitHub")


def stored(catalog, name="query_order"):
    with catalog.store.read() as connection:
        found = provenance_of(connection, name)
    return {
        version: (
            [author.name for author in each.authors],
            each.merged_by and each.merged_by.name,
            each.pull_request,
        )
        for version, each in found.items()
    }


def forget(catalog):
    """Leaves the database as the migration leaves an older one."""
    with catalog.store.write() as connection:
        connection.execute(provenance.delete())
        connection.execute(catalog_table.update().values(provenance_commit=None))


@pytest.mark.both_databases
def test_each_way_to_merge_gives_what_git_records_then_or_later(catalog, market):
    market.skill()
    commit(market, "小王", "commit first\n\nR100\n")
    catalog.node.sync()
    merge(market, "1.1.0", "Merge pull request #7 from acme/x\n\nFix (#3)", "Mia")
    catalog.node.sync()
    merge(market, "1.2.0", "Fix (#3)\n\nSee merge request acme/tools/skills!41", "Max")
    catalog.node.sync()
    market.skill(version="1.3.0")
    squash = 'Revert "Fix (#7)" (#9)\r\n\r\nCo-Authored-By: Bo <bo@example.com>\r\n'
    commit(market, "Ada", squash, committer="GitHub")
    catalog.node.sync()
    market.git("mv", "skills/shop", "skills/store")
    commit(market, "Mover")
    market.write("skills/store/query_order/draft.txt", "a rebase lands each commit")
    commit(market, "Bo", committer="Mia")
    market.skill(version="1.4.0", domain="store")
    commit(market, "Ada", committer="Mia")
    catalog.node.sync()

    expected = {
        "1.0.0": (["小王"], None, None),
        "1.1.0": (["Ada", "Bo"], "Mia", 7),
        "1.2.0": (["Ada", "Bo"], "Max", 41),
        "1.3.0": (["Ada", "Bo"], None, 9),
        "1.4.0": (["Bo", "Ada"], "Mia", None),
    }
    assert stored(catalog) == expected
    assert stored(catalog, "draw_chart")["1.2.0"] == (["Cy"], "Max", 41)
    forget(catalog)
    catalog.node.sync()
    assert stored(catalog) == expected


@pytest.mark.parametrize(
    ("forge", "message", "number"),
    [
        ("github", "Fix (#12)", 12),
        ("gitlab", "Fix (#12)", None),
        ("gitlab", "Fix (#12) (!33)", 33),
        ("gitlab", "Fix (acme/skills!33)\n\nAs in (!5)", 33),
        ("gitlab", "Fix\n\nSee merge request https://git.example.com/a/b/-/merge_requests/33", 33),
    ],
)
def test_a_companys_own_forge_is_no_person_and_has_its_own_numbers(
    catalog, market, forge, message, number
):
    market.write("catalog/catalog.yaml", {"forge": forge})
    market.skill()
    commit(market, "Ada", message, committer="GitHub Enterprise")
    catalog.node.sync()
    assert stored(catalog) == {"1.0.0": (["Ada"], None, number)}

    with catalog.store.write() as connection:
        connection.execute(provenance.update().values(data={"pull_request": 99}))
        connection.execute(catalog_table.update().values(provenance_commit=None))
    catalog.node.sync()
    assert stored(catalog) == {"1.0.0": (["Ada"], None, number)}


def test_after_a_force_push_a_release_gains_what_git_still_has(catalog, market):
    for version, author in (("1.0.0", "Ada"), ("1.1.0", "Bo")):
        market.skill(version=version)
        commit(market, author)
        catalog.node.sync()
    market.git("reset", "-q", "--hard", "HEAD~")
    catalog.node.sync()
    forget(catalog)
    catalog.node.sync()
    assert stored(catalog)["1.1.0"] == (["Bo"], None, None)

    (market.root / ".git/ORIG_HEAD").unlink()
    market.git("reflog", "expire", "--expire=now", "--all")
    market.git("prune")
    forget(catalog)
    catalog.node.sync()
    assert stored(catalog) == {"1.0.0": (["Ada"], None, None), "1.1.0": ([], None, None)}


def test_the_api_and_the_site_show_it_and_only_a_token_gets_addresses(catalog, market):
    market.git("remote", "add", "origin", "git@gitlab.com:acme/skills.git")
    upstream = {"source": "https://example.com/skills.git", "path": "tools/pdf", "commit": "a" * 40}
    market.write(f"{market.skill()}/.upstream.json", upstream)
    commit(market, "Ada")
    merge(market, "1.1.0", "Merge branch 'x'\n\nSee merge request acme/skills!41", "Max")
    catalog.node.sync()
    catalog.token("eve", "auditor")
    api, page = "/api/v1/skills/query_order/1.1.0", "/skills/query_order?version=1.1.0"
    link = "https://gitlab.com/acme/skills/-/merge_requests/41"

    assert catalog.get(api, "eve").json["provenance"] == {
        "authors": [
            {"name": name, "email": f"{name.lower()}@example.com"} for name in ("Ada", "Bo")
        ],
        "merged_by": {"name": "Max", "email": "max@example.com"},
        "pull_request": 41,
        "pull_request_url": link,
        "upstream": upstream,
    }
    html = catalog.get(page, "eve").text
    for fact in ("bo@example.com", "max@example.com", f'{link}">!41', "tools/pdf", "a" * 40):
        assert fact in html
    for path in (api, page):
        text = catalog.get(path).text
        assert ("Max" in text, "@example.com" in text) == (True, False)
