"""Someone who holds a withdrawn version stays in the inventory, however long they are silent."""

import pytest

DAY = 86400


def report(catalog, by, folder, **versions):
    skills = [{"name": name, "version": version} for name, version in versions.items()]
    return catalog.post("/api/v1/installations", by, folder=folder, skills=skills).json


def listed_after(catalog, days):
    catalog.clock.now += days * DAY
    catalog.node.leads = True
    catalog.node._expiry_job()
    rows = catalog.get("/api/v1/installations", "operator").json["installed"]
    return [(row["token"], row["skill"], row["state"], row["silent"]) for row in rows]


def yank(catalog, name):
    catalog.post(f"/api/v1/skills/{name}/1.0.0/yank", "operator", reason="It leaks")


@pytest.mark.both_databases
def test_silence_hides_only_what_is_not_withdrawn(catalog):
    names = ("early", "late", "never")
    for name in names:
        catalog.market.skill(name)
    catalog.publish()
    report(catalog, "agent", "f", **dict.fromkeys(names, "1.0.0"))
    yank(catalog, "early")
    assert listed_after(catalog, 31) == [("agent", "early", "yanked", True)]
    yank(catalog, "late")
    both = [("agent", name, "yanked", True) for name in ("early", "late")]
    assert listed_after(catalog, 400) == both
    yank(catalog, "never")
    assert listed_after(catalog, 0) == both
    report(catalog, catalog.token("renewed"), "f")
    assert listed_after(catalog, 0) == []


def test_a_holder_who_may_no_longer_see_the_skill_stays_listed(catalog):
    catalog.market.skill("shared", tier="L2", teams=["other"])
    catalog.publish()
    report(catalog, catalog.token("guest", teams=["other"]), "f", shared="1.0.0")
    catalog.market.skill("shared", "2.0.0", tier="L2")
    catalog.publish()
    yank(catalog, "shared")
    assert report(catalog, "guest", "f", shared="1.0.0") == {"recorded": 0}
    assert listed_after(catalog, 0) == [("guest", "shared", "yanked", False)]
