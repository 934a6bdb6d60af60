"""Whether it is safe to upgrade, and what a skill makes a coding agent execute."""

from tests.catalog.site.shop import CHINESE, read, text, texts
from tests.review.evals.notes import BODY, Notes


def test_a_comparison_ends_in_whether_it_is_safe_to_upgrade(catalog):
    catalog.market.skill("sign_in", tier="L2")
    versions = {
        "1.0.0": {},
        "1.1.0": {"timeout_ms": 900},
        "1.2.0": {"requires": ["sign_in"], "permission": "orders", "access": {"network": True}},
    }
    for version, keys in versions.items():
        catalog.market.skill(version=version, **keys)
        catalog.publish()
        if version == "1.1.0":
            page = read(catalog, "/skills/query_order/compare")
            assert text(page).endswith(
                "1.1.0 breaks no caller of 1.0.0, and asks for no more access."
            )
            assert text(page, "#verdict").startswith("Safe to upgrade")
            catalog.steer("rollback")

    page = read(catalog, "/skills/query_order/compare")
    assert text(page, "#verdict") == (
        "Not safe to upgrade: the change to permission, requires breaks callers of 1.1.0;"
        " 1.2.0 asks for more access (network)."
    )
    page = read(catalog, "/skills/query_order/compare?to=1.1.0", headers=CHINESE)
    assert text(page, "#verdict") == "升级有风险：1.1.0 曾被回滚。"


def test_a_skills_page_lists_what_an_agent_executes(catalog):
    notes = Notes(catalog.market)
    notes.write(tier="L1")
    catalog.publish()
    assert not texts(read(catalog, "/skills/write-notes"), "#executes")
    notes.write(
        BODY + "!`echo <b>`\n",
        front="allowed-tools: Read Bash(git *)\n",
        tier="L1",
        version="1.1.0",
    )
    catalog.publish()
    page = read(catalog, "/skills/write-notes", "agent")
    assert texts(page, "#executes code") == ["echo <b>", "Read", "Bash(git *)"]
    page = read(catalog, "/skills/write-notes")
    assert text(page, "#executes") == "Shell commands 1 not shown Allowed tools 2 not shown"
    verdict = text(read(catalog, "/skills/write-notes/compare"), "#verdict")
    assert verdict.endswith("makes a coding agent execute something new (shell, tools).")
