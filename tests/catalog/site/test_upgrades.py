"""Whether it is safe to upgrade, and what a skill makes a coding agent execute."""

from tests.catalog.site.shop import CHINESE, read, text, texts
from tests.review.evals.notes import BODY, Notes
from tests.review.honest import Author


def test_a_comparison_ends_in_whether_it_is_safe_to_upgrade(catalog):
    catalog.market.skill("sign_in", tier="L2")
    versions = {
        "1.0.0": {},
        "1.1.0": {"timeout_ms": 9000},
        "1.2.0": {"requires": ["sign_in"], "permission": "orders", "access": {"network": True}}
        | {"timeout_ms": 9000},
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


def test_review_bump_and_the_page_agree_on_a_step_that_needs_more(catalog):
    def workflow(version, skill):
        steps = [{"id": "first", "skill": skill}]
        catalog.market.skill("do_all", version, code=None, tier="L2", type="workflow", steps=steps)

    catalog.market.skill("look_up")
    catalog.market.skill("pay_out", permission="payments", access={"network": True})
    workflow("1.0.0", "look_up")
    catalog.publish()
    workflow("1.0.1", "pay_out")
    verdict = (
        "Not safe to upgrade: the change to steps breaks callers of 1.0.0;"
        " {} asks for more access (network)."
    )
    report = Author(catalog.market).report("breaking-change")
    assert verdict.format("1.0.1") in str(report)
    assert [each.severity for each in report.findings] == ["error"]
    catalog.market.cli("bump", "-m", "Pays out")
    catalog.publish()

    page = read(catalog, "/skills/do_all/compare", "operator")
    assert text(page, "#verdict") == verdict.format("2.0.0")
    page = read(catalog, "/skills/do_all/compare", "operator", headers=CHINESE)
    assert text(page, "#verdict").startswith("升级有风险：对 steps 的修改会导致 1.0.0 的调用方出错")
    assert texts(page, ".changes li") == [
        "不兼容 steps now need the permission payments",
        "可能不兼容 steps change at first",
    ]


def test_a_renamed_file_is_named_only_to_those_who_may_read_the_files(catalog):
    notes = Notes(catalog.market)
    notes.write(tier="L1")
    [folder] = (path.parent for path in catalog.market.root.glob("skills/**/SKILL.md"))
    (folder / "old.md").write_text("Text")
    catalog.publish()
    notes.write(tier="L1", version="1.0.1")
    (folder / "old.md").rename(folder / "new.md")
    catalog.publish()
    for path in ("/skills/write-notes", "/skills/write-notes/compare"):
        listed = texts(read(catalog, path, "agent"), ".changes li")
        assert listed == ["breaking files no longer include old.md"]
        page = read(catalog, path)
        assert texts(page, ".changes li") == ["breaking files are removed or renamed"]
    assert text(page, "#verdict").startswith("Not safe to upgrade: the change to files breaks")


def test_the_table_of_parameters_sees_through_references_and_unions(catalog):
    tree = {"type": "array", "items": {"$ref": "#/$defs/Tree"}}
    box = {"type": "object", "properties": {"depth": {"type": "integer"}}, "required": ["depth"]}
    fields = {"box": {"anyOf": [{"$ref": "#/$defs/Box"}, {"type": "null"}]}, "tree": tree}
    call = {"properties": fields, "required": ["box"]}
    schema = {"$ref": "#/$defs/Call", "$defs": {"Call": call, "Box": box, "Tree": tree}}
    catalog.market.skill(parameters=schema)
    catalog.publish()
    page = read(catalog, "/skills/query_order")
    rows = [row.replace(" ", "") for row in texts(page, "tr")]
    assert {"boxrequiredobject|null", "box.depthrequiredinteger", "treearray"} <= set(rows)
    assert "{'box': {'depth': 1}}" in page.get_text()
