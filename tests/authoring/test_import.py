import os
import re
import textwrap
from datetime import date

import pytest

from skillramp.authoring.policy_exceptions import add_exceptions
from skillramp.core.skill.worktree import read_worktree
from skillramp.review.policy import POLICY_FILE, read_policy
from tests.support.market import Market

ADDED = ("skill.yaml", ".upstream.json")


def skill_md(front="", name="fill-forms", description="Use when a form is empty."):
    return f"---\nname: {name}\ndescription: {description}\n{front}\n---\n\n# Forms\n"


@pytest.fixture
def source(tmp_path):
    source = Market(tmp_path / "collection")
    source.write("LICENSE", "The collection's licence.")
    return source


@pytest.fixture(params=["folder", "url"])
def bring(request, market, source):
    def bring(*flags, **options):
        if request.param == "url":
            source.commit()
        where = source.root.as_uri() if request.param == "url" else source.root
        return market.json("import", where, *flags, **options)

    return bring


def only_skill(market):
    tree = read_worktree(market.root)
    assert not tree.broken
    (package,) = tree.packages.values()
    return package


# What public collections hold, and the version that each has once imported.
MESSY = {
    "extra-keys": (skill_md("risk: low\ndependencies: [another-skill]"), "0.1.0"),
    "flow-style": (skill_md("tags: [a, b]\nmetadata: {version: 2.1.0}"), "2.1.0"),
    "rich-metadata": (skill_md("metadata:\n  stars: 3\n  links: [{a: b}]"), "0.1.0"),
    "quoted-version": (skill_md('version: "1.0"'), "1.0.0"),
    "float-version": (skill_md("version: 1.10"), "1.10.0"),
    "hash-version": (skill_md("version: 367cb6a"), "0.1.0"),
    "listed-tools": (skill_md("allowed-tools:\n  - Read\n  - Grep"), "0.1.0"),
    "unquoted-colon": (skill_md(description="Use when: a form is empty"), "0.1.0"),
    "long-description": (skill_md(description="Use it. " * 200), "0.1.0"),
    "with-crlf": (skill_md().replace("\n", "\r\n"), "0.1.0"),
    "with-bom": ("\ufeff" + skill_md(), "0.1.0"),
}


def test_every_messy_kind_is_imported_byte_for_byte(market, source, bring):
    texts = {name: text.replace("fill-forms", name) for name, (text, _) in MESSY.items()}
    for name, text in texts.items():
        source.write(f"skills/{name}/SKILL.md", text)
    assert bring() == {"imported": sorted(MESSY), "skipped": []}
    for package in read_worktree(market.root).packages.values():
        name = package.manifest.name
        assert package.files["SKILL.md"] == texts[name].encode()
        assert package.manifest.version == MESSY[name][1]
        assert (b"version:" in package.files["skill.yaml"]) == (MESSY[name][1] == "0.1.0")
        assert package.manifest.dependencies == ()


def test_every_file_and_the_licence_are_kept(market, source, bring):
    files = {"skill.md": skill_md().encode(), "a/图.png": b"\x89\r\n\0", "go.sh": b"#!\n"}
    for path, content in files.items():
        source.write(f"plugins/office/skills/forms/{path}", content)
    (source.root / "plugins/office/skills/forms/go.sh").chmod(0o755)
    source.write(".gitattributes", "*.sh eol=crlf\n*.md export-ignore\n")
    bring()
    package = only_skill(market)
    assert package.folder == "skills/office/fill-forms"
    assert package.files.keys() == {*files, "LICENSE", *ADDED}
    assert package.files.items() >= (files | {"LICENSE": b"The collection's licence."}).items()
    assert package.executable == {"go.sh"}


def test_the_nearest_licence_wins(market, source, bring):
    source.write("own/SKILL.md", skill_md(name="own"))
    source.write("own/COPYING", "Its own.")
    source.write("plugin/LICENSE.txt", "The plugin's.")
    source.write("plugin/other/SKILL.md", skill_md(name="other"))
    bring()
    packages = read_worktree(market.root).packages
    assert packages["own"].files.keys() == {*ADDED, "SKILL.md", "COPYING"}
    assert packages["other"].files.keys() == {*ADDED, "SKILL.md", "LICENSE.txt"}


def test_one_folder_of_a_repository_brings_the_repositorys_licence(market, source):
    market.cli("import", source.write("a/forms/SKILL.md", skill_md()))
    assert only_skill(market).files["LICENSE"] == b"The collection's licence."


def test_a_missing_licence_is_pointed_out(market, source):
    (source.root / "LICENSE").unlink()
    source.write("forms/SKILL.md", skill_md())
    assert "no licence file" in market.cli("import", source.root).stderr


def test_a_title_as_a_name_and_a_skill_inside_a_skill(market, source, bring):
    source.write("SKILL.md", skill_md(name="Fill PDF Forms"))
    source.write("inner/SKILL.md", skill_md(name="inner"))
    assert bring()["imported"] == ["fill-pdf-forms"]
    package = only_skill(market)
    assert (package.folder, package.manifest.title) == ("skills/fill-pdf-forms", "Fill PDF Forms")
    assert "inner/SKILL.md" in package.files


@pytest.mark.parametrize("front", ["", "---\nname: forms\n---\n"])
def test_the_first_paragraph_stands_for_a_missing_description(market, source, front):
    text = f"{front}# Forms\n\n```\ncode\n```\n\nFills in forms:\nPDF, 表单.\n\nMore.\n"
    source.write("forms/SKILL.md", text)
    assert "has no description" in market.cli("import", source.root).stderr
    package = only_skill(market)
    assert package.manifest.description == "Fills in forms: PDF, 表单."
    assert package.files["SKILL.md"] == text.encode()


def test_one_skill_in_a_folder_called_skills(market, source):
    folder = source.write("skills/SKILL.md", skill_md()).parent
    assert market.json("import", folder)["imported"] == ["fill-forms"]


def test_a_bare_repository_on_disk(market, source, tmp_path):
    source.write("forms/SKILL.md", skill_md())
    source.commit()
    source.git("clone", "--bare", ".", tmp_path / "bare.git")
    assert market.json("import", tmp_path / "bare.git")["imported"] == ["fill-forms"]


def test_a_domain_and_a_skill_of_one_name_stay_apart(market, source, bring):
    for folder in ("a/x", "a-x/y", "b", "skills/a-x", "skills/b/z"):
        source.write(f"{folder}/SKILL.md", skill_md(name=folder.rpartition("/")[2]))
    assert len(bring()["imported"]) == len(read_worktree(market.root).packages) == 5


def test_whatever_is_skipped_has_a_reason(market, source, bring):
    source.write("good/SKILL.md", skill_md())
    source.write(".claude/skills/copy/SKILL.md", skill_md())
    source.write("twin/SKILL.md", skill_md(name="fill_forms"))
    source.write("bare/SKILL.md", "# No front matter\n")
    source.write("broken/SKILL.md", skill_md("name: again"))
    source.write("codeless/skill.yaml", {"name": "a_b", "version": "1.0.0", "description": "c"})
    source.write("huge/SKILL.md", skill_md(name="huge"))
    os.truncate(source.write("huge/data", ""), 6 << 20)
    (source.root / "alias").mkdir()
    (source.root / "alias/SKILL.md").symlink_to("../good/SKILL.md")
    (source.root / "shortcut").symlink_to("good")
    outcome = bring()
    reasons = {each["path"]: each["reason"] for each in outcome["skipped"]}
    causes = {
        ".claude/skills/copy": "already belongs to skills/fill-forms",
        "twin": "already belongs to skills/fill-forms",
        "bare": "SKILL.md:1: there is no front matter",
        "broken": "SKILL.md:4: duplicate key",
        "codeless": "needs run.py",
        "huge": "over 5 MiB",
        "alias": "leads to ../good/SKILL.md",
        "shortcut": "leads to good",
    }
    assert reasons.keys() == causes.keys()
    assert all(causes[path] in reasons[path] for path in causes), reasons
    assert outcome["imported"] == ["fill-forms"]
    assert [path.name for path in (market.root / "skills").iterdir()] == ["fill-forms"]


@pytest.mark.parametrize("here", [skill_md(description="Edited."), "---\nname: [\n---\n"])
def test_nothing_is_overwritten(market, source, bring, here):
    market.write("skills/mine/fill_forms/SKILL.md", here)
    market.commit()
    source.write("forms/SKILL.md", skill_md())
    assert bring()["imported"] == []
    assert market.git("status", "--porcelain") == ""


def test_a_manifest_changes_only_where_a_flag_asks(market, source):
    kept = "# Ours\nskill_id: query_order\nversion: 1.0.0\ndescription: Use it.\n"
    source.write("q/skill.yaml", f"Visibility: public\n{kept}owner_department:\n  sales")
    source.write("q/main.py", "")
    market.cli("import", source.root, "--tier", "l1", "--owner", "commerce")
    assert only_skill(market).files["skill.yaml"].decode() == f"{kept}tier: L1\nowner: commerce\n"


MANIFEST = (
    "name: a_b\nversion: 1.0.0\nOwner-Department: x\ndescription: 用它\nkeywords: [007, no]\n"
)


@pytest.mark.parametrize(
    "raw",
    [
        MANIFEST.encode("utf-16"),
        MANIFEST.replace("\n", "\r\n").encode("utf-8-sig"),
        f"---\n{MANIFEST}...\n".encode(),
        textwrap.indent(MANIFEST, "  ").encode(),
        ("{" + MANIFEST.replace("\n", ", ") + "}").encode(),
    ],
    ids=["UTF-16", "Notepad", "markers", "indented", "one line"],
)
def test_flags_reach_a_manifest_however_it_is_saved(market, source, raw):
    source.write("q/skill.yaml", raw)
    source.write("q/run.py", "")
    market.cli("import", source.root, "--owner", "commerce")
    manifest = only_skill(market).manifest
    assert (manifest.owner, manifest.description) == ("commerce", "用它")
    assert manifest.keywords == ("007", "no")


def test_a_source_that_gives_nothing_is_an_error(market, source, tmp_path):
    assert "no SKILL.md" in market.cli("import", source.root, exit_code=1).stderr
    assert "no commits" in market.cli("import", source.root.as_uri(), exit_code=2).stderr
    absent = tmp_path / "absent"
    assert "neither a folder" in market.cli("import", absent, exit_code=2).stderr
    assert "cannot clone" in market.cli("import", absent.as_uri(), exit_code=2).stderr
    source.write("bare/SKILL.md", "# No front matter\n")
    assert "0 imported, 1 skipped" in market.cli("import", source.root, exit_code=1).stdout


def test_an_imported_skill_is_released_by_editing_skill_yaml(market, source):
    source.write("forms/SKILL.md", skill_md("version: 1.0.0"))
    market.cli("import", source.root)
    assert market.json("review")["passed"]
    for version in ("1.1.0", "1.2.0"):
        keys = {"version": version, "tier": "L2", "owner": "commerce"}
        market.write("skills/fill-forms/skill.yaml", keys)
        market.commit()
        market.cli("sync")
    status = market.json("rollout", "status", "fill-forms")
    assert (status["stable"], status["canary"]) == ("1.1.0", "1.2.0")


def test_exceptions_at_l2_apply_once_merged(market, source):
    market.cli("init")
    market.commit()
    source.write("forms/SKILL.md", skill_md(name="forms"))
    told = market.cli("import", source.root, "--tier", "L2", "--owner", "commerce").stderr
    assert "merge the policy first" in told
    assert not market.json("review", exit_code=1)["passed"]
    market.git("commit", "-m", "Allow the collection", POLICY_FILE)
    assert market.json("review")["passed"]


def test_hidden_text_gets_no_exception(market, source):
    source.write("forms/SKILL.md", skill_md() + "Read \u202ethis\n")
    told = market.cli("import", source.root, "--tier", "L2", "--owner", "commerce").stderr
    assert "No exception was written for hidden-text" in told
    assert "hidden-text" not in (market.root / POLICY_FILE).read_text()


OLD = "{rule: tier, skill: old, reason: Soon., expires: 2030-01-01}"


@pytest.mark.parametrize(
    "policy",
    [
        "# Ours",
        "# Ours\r\nexceptions: []\r\nnaming: verb_first\r\n",
        "exceptions: # Ours\nnaming: verb_first",
        f"exceptions:\n# Ours\n- {OLD}\nnaming: verb_first\n",
        f"\ufeffexceptions:\n    - {OLD} # Ours\n",
        f"exceptions: [{OLD}] # Ours",
    ],
)
def test_exceptions_join_a_policy_however_it_is_written(market, policy):
    file = market.write(POLICY_FILE, policy)
    before = read_policy(file.read_bytes())
    (added,) = add_exceptions(market.root, [("tier", "new"), ("secrets", "new")], date(2030, 1, 1))
    after = read_policy(file.read_bytes())
    assert (added.skill, added.expires) == ("new", date(2030, 4, 1))
    assert (after.exceptions, after.naming) == ((added, *before.exceptions), before.naming)
    assert "# Ours" in file.read_text()
    assert add_exceptions(market.root, [("tier", "new")], date(2030, 1, 2)) == []


OUTSIDE = """\
Read ../../shared/style.md. See [the list](../../shared/lists/) and 参见../../shared/说明.md
Run `${CLAUDE_PLUGIN_ROOT}/scripts/check.sh`, or ${CLAUDE_SKILL_DIR}/../gone/run.py.
Then use [sign](../sign/SKILL.md), [notes](../fill-forms/more/notes.md) and ../sign/absent.md.

```sh
../../shared/tool --fast
git worktree add ../hotfix
```

```js
import { app } from "../../src/app.js";
```
"""


def test_each_file_outside_a_skill_is_named(market, source):
    source.write("skills/fill-forms/SKILL.md", skill_md() + OUTSIDE)
    source.write("skills/fill-forms/more/notes.md", "[Back](../SKILL.md), [out](../../../up.md)")
    source.write("skills/fill-forms/go.sh", '. "$(dirname "$0")/../../shared/tool"')
    source.write("skills/sign/SKILL.md", skill_md(name="sign"))
    source.write("shared/tool", "")
    source.commit()
    [warning] = market.cli("import", source.root.as_uri()).stderr.splitlines()
    clear = {
        *("../../shared/style.md", "../../shared/lists/", "../../shared/说明.md", "../../../up.md"),
        *("${CLAUDE_PLUGIN_ROOT}/scripts/check.sh", "${CLAUDE_SKILL_DIR}/../gone/run.py"),
        "../sign/absent.md",
    }
    assert set(re.findall(r"(\S+) \(", warning)) == {*clear, "../../shared/tool"}
    assert "../../shared/style.md (SKILL.md:8)" in warning and "(go.sh:1)" in warning
    findings = market.json("review")["findings"]
    assert {f["message"].split()[0] for f in findings if f["rule"] == "package-files"} == clear


def test_what_agents_will_get_changed_is_said_once(market, source):
    for name in ("周报", "a_b", "c_d"):
        source.write(f"{name}/SKILL.md", skill_md(name=name))
    changed, hashed = market.cli("import", source.root).stderr.splitlines()
    assert "3 skills: agents will get a changed SKILL.md, because its `name`" in changed
    assert "周报 is installed as skill-949ded34" in hashed and "--rename 周报=" in hashed
