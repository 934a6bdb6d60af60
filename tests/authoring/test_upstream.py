"""Importing part of a repository, and merging its later changes."""

import json
import shutil

import pytest
from werkzeug.exceptions import NotFound
from werkzeug.middleware.shared_data import SharedDataMiddleware

from skillramp.core.skill.worktree import read_package
from skillramp.review.policy import POLICY_FILE, read_policy
from tests.support.market import Market

BODY = "".join(f"Step {number}.\n\n" for number in range(1, 9))


def skill_md(name, front=""):
    return f"---\nname: {name}\ndescription: Use when asked about {name}.\n{front}---\n\n{BODY}"


def edit(repository, path, old, new):
    file = repository.root / path
    assert old.encode() in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


def files(market, name):
    return dict(read_package(market.root, f"skills/{name}").files)


def record(market, name):
    return json.loads(files(market, name)[".upstream.json"])


def states(market, *arguments, exit_code=0):
    answer = market.json("import", "--update", *arguments, exit_code=exit_code)
    return {each["name"]: each["state"] for each in answer["skills"]}


@pytest.fixture
def source(tmp_path):
    source = Market(tmp_path / "collection")
    source.write("LICENSE", "The collection's licence.")
    for name in ("pdf", "docx", "xlsx", "slides"):
        source.write(f"skills/{name}/SKILL.md", skill_md(name))
    source.write("skills/pdf/logo.png", b"\0old")
    source.write("skills/pdf/notes.md", "Notes.\n")
    source.commit()
    return source


@pytest.fixture
def pdf(market, source):
    market.cli("import", source.root, "--only", "pdf")
    market.commit()


@pytest.mark.parametrize("how", ["url", "clone"])
def test_three_skills_follow_upstream_and_keep_a_local_edit(market, source, how):
    old = source.git("rev-parse", "HEAD")
    edit(source, "skills/pdf/SKILL.md", "Step 1.", "Step one.")
    edit(source, "skills/docx/SKILL.md", "---\n\n", "version: 2.0.0\n---\n\n")
    source.write("skills/pdf/run me.sh", "#!/bin/sh\n").chmod(0o755)
    (source.root / "skills/pdf/notes.md").unlink()
    new = source.commit("Spell out the first step")
    where = source.root.as_uri() if how == "url" else str(source.root)
    only = ("--only=PDF", "--only=skills/docx/", "--only=xlsx")
    imported = market.json("import", where, "--ref", old[:10], *only)
    assert imported == {"imported": ["docx", "pdf", "xlsx"], "skipped": []}
    at_first = {"source": where, "path": "skills/pdf", "commit": old, "name": "pdf"}
    assert record(market, "pdf") == at_first
    edit(market, "skills/pdf/SKILL.md", "Step 7.", "第七步。")
    market.commit()

    expected = {"docx": "outdated", "pdf": "outdated", "xlsx": "current"}
    assert states(market, "--check", exit_code=1) == expected
    assert market.git("status", "--porcelain") == ""
    assert states(market) == {"docx": "updated", "pdf": "updated", "xlsx": "current"}

    merged = read_package(market.root, "skills/pdf")
    text = skill_md("pdf").replace("Step 1.", "Step one.").replace("Step 7.", "第七步。")
    assert merged.files["SKILL.md"].decode() == text
    assert (merged.executable, "notes.md" in merged.files) == ({"run me.sh"}, False)
    assert b"## 0.1.1\n" in merged.files["CHANGELOG.md"]
    assert b"- Spell out the first step\n" in merged.files["CHANGELOG.md"]
    assert record(market, "pdf") == at_first | {"commit": new}
    assert read_package(market.root, "skills/docx").manifest.version == "2.0.0"
    review = market.json("review")
    assert not {"changelog", "version-bump"} & {each["rule"] for each in review["findings"]}
    assert set(states(market, "--check").values()) == {"current"}


def test_an_update_starts_a_canary_like_any_change(market, source):
    market.cli("import", source.root, "--only=pdf", "--tier=L3", "--owner=commerce")
    market.commit()
    market.cli("sync")
    edit(source, "skills/pdf/SKILL.md", "Step 1.", "Theirs.")
    source.commit()
    market.cli("import", "--update")
    market.commit()
    market.cli("sync")
    status = market.json("rollout", "status", "pdf")
    assert (status["stable"], status["canary"]) == ("0.1.0", "0.1.1")


def test_a_conflict_keeps_both_sides_and_fails_review(market, source, pdf):
    for side, words in ((market, "ours"), (source, "theirs")):
        edit(side, "skills/pdf/SKILL.md", "Step 3.", f"Step of {words}.")
        side.write("skills/pdf/logo.png", f"\0{words}")
    market.write("skills/pdf/notes.md", "Our notes.\n")
    (source.root / "skills/pdf/notes.md").unlink()
    source.commit()
    printed = market.cli("import", "--update", exit_code=1).stdout
    assert all(f"skills/pdf/{file}: " in printed for file in ("SKILL.md", "logo.png", "notes.md"))
    after = files(market, "pdf")
    assert b"Step of ours.\n=======\nStep of theirs.\n" in after["SKILL.md"]
    assert (after["logo.png"], after["logo.png.upstream-conflict"]) == (b"\0ours", b"\0theirs")
    assert after["notes.md"] == b"Our notes.\n"
    findings = market.json("review", exit_code=1)["findings"]
    assert sum("conflict with upstream" in each["message"] for each in findings) == 3
    assert states(market, exit_code=1) == {"pdf": "conflict"}
    assert files(market, "pdf") == after


def test_a_local_file_in_the_way_of_a_new_folder_is_kept(market, source, pdf):
    market.write("skills/pdf/forms", "Ours.")
    market.write("skills/pdf/data/ours.txt", "Ours.")
    source.write("skills/pdf/forms/a.txt", "Theirs.")
    source.write("skills/pdf/data", "Theirs.")
    source.commit()
    assert states(market, exit_code=1) == {"pdf": "conflict"}
    contents = list(files(market, "pdf").values())
    assert (contents.count(b"Ours."), contents.count(b"Theirs.")) == (2, 2)


def test_a_file_saved_on_windows_is_no_conflict(market, source, pdf):
    text = skill_md("pdf").replace("Step 7.", "Ours.")
    market.write("skills/pdf/SKILL.md", "\ufeff" + text.replace("\n", "\r\n"))
    edit(source, "skills/pdf/SKILL.md", "Step 1.", "Theirs.")
    source.commit()
    assert states(market) == {"pdf": "updated"}
    merged = "\ufeff" + text.replace("Step 1.", "Theirs.").replace("\n", "\r\n")
    assert files(market, "pdf")["SKILL.md"] == merged.encode()


def test_a_moved_or_deleted_skill_is_reported_and_left_alone(market, source):
    market.cli("import", source.root, "--only=pdf", "--only=docx")
    market.commit()
    source.git("rm", "-r", "skills/docx")
    source.git("mv", "skills/pdf", "pdf")
    edit(source, "pdf/SKILL.md", "Step 1.", "Theirs.")
    source.commit()
    assert states(market, exit_code=1) == {"docx": "deleted", "pdf": "moved"}
    assert market.git("status", "--porcelain") == ""
    edit(market, "skills/pdf/.upstream.json", '"skills/pdf"', '"pdf"')
    assert states(market, "pdf") == {"pdf": "updated"}
    assert b"Theirs." in files(market, "pdf")["SKILL.md"]


def test_the_marketplace_keeps_its_own_keys_in_upstreams_manifest(market, source):
    manifest = "# Theirs\nname: sum_up\nversion: 1.0.0\ndescription: Use it.\ntier: L3\nowner: x\n"
    source.write("sum/skill.yaml", manifest)
    source.write("sum/run.py", "")
    source.write("sum/CHANGELOG.md", "# Changes\n\n## 1.0.0\n\nFirst.\n")
    source.commit()
    flags = ("--only=sum_up", "--rename=sum_up=add_up", "--tier=L1", "--owner=commerce")
    market.cli("import", source.root, *flags)
    for old, new, words in (("1.0.0", "1.0.0", "Use it well."), ("1.0.0", "1.1.0", "Use it now.")):
        source.write("sum/skill.yaml", manifest.replace(old, new).replace("Use it.", words))
        edit(source, "sum/CHANGELOG.md", "# Changes\n\n", f"# Changes\n\n## {new}\n\n{words}\n\n")
        source.commit()
        assert states(market) == {"add_up": "updated"}
    after = files(market, "add_up")
    ours = "# Theirs\nname: add_up\nversion: 1.1.0\ndescription: Use it now.\ntier: L1\n"
    assert after["skill.yaml"].decode() == f"{ours}owner: commerce\n"
    assert all(text in after["CHANGELOG.md"] for text in (b"## 1.0.1", b"Use it now.", b"First."))


def test_a_branch_is_followed_and_an_older_commit_is_no_update(market, source):
    source.git("switch", "-c", "next")
    edit(source, "skills/pdf/SKILL.md", "Step 1.", "Next.")
    source.commit()
    market.cli("import", source.root, "--only=pdf")
    source.git("switch", "main")
    market.cli("import", source.root.as_uri(), "--only=docx", "--ref=next")
    assert states(market) == {"docx": "current", "pdf": "current"}
    source.git("switch", "next")
    edit(source, "skills/docx/SKILL.md", "Step 1.", "Next.")
    source.commit()
    source.git("switch", "main")
    assert states(market) == {"docx": "updated", "pdf": "current"}


def test_a_clone_records_its_origin_for_those_who_lack_the_clone(market, source, tmp_path):
    source.git("clone", source.root.as_uri(), tmp_path / "clone")
    market.cli("import", tmp_path / "clone/skills/pdf")
    assert record(market, "pdf")["source"] == source.root.as_uri()
    edit(source, "skills/pdf/SKILL.md", "Step 1.", "Theirs.")
    source.commit()
    assert states(market) == {"pdf": "current"}
    shutil.rmtree(tmp_path / "clone")
    assert states(market) == {"pdf": "updated"}


def test_a_skill_that_upstream_never_committed_is_not_called_deleted(market, source):
    source.write("draft/SKILL.md", skill_md("draft"))
    assert "uncommitted changes" in market.cli("import", source.root, "--only=draft").stderr
    source.git("commit", "--allow-empty", "-m", "Later")
    assert states(market) == {"draft": "untracked"}


def test_rewritten_history_loses_nothing(market, source):
    market.cli("import", source.root.as_uri(), "--only=pdf")
    edit(market, "skills/pdf/SKILL.md", "Step 7.", "Ours.")
    edit(source, "skills/pdf/SKILL.md", "Step 1.", "Theirs.")
    source.git("commit", "-a", "--amend", "-m", "Rewritten")
    assert states(market, exit_code=1) == {"pdf": "conflict"}
    assert all(text in files(market, "pdf")["SKILL.md"] for text in (b"Ours.", b"Theirs."))


def test_a_skill_that_the_first_release_imported_can_be_updated(market, source):
    comment = f"# Imported from {source.root.as_uri()} at {source.git('rev-parse', 'HEAD')}\n"
    market.write("skills/docx/skill.yaml", f"{comment}type: instructions\nversion: 0.1.0\n")
    market.write("skills/docx/SKILL.md", skill_md("docx"))
    edit(source, "skills/docx/SKILL.md", "Step 1.", "Theirs.")
    source.commit()
    assert states(market) == {"docx": "updated"}
    assert record(market, "docx")["path"] == "skills/docx"


def test_what_cannot_be_updated_says_why_and_stops_no_other(market, source, pdf):
    market.cli("import", source.root, "--only=docx", "--only=xlsx")
    edit(market, "skills/docx/.upstream.json", str(source.root), "/absent")
    market.write("skills/xlsx/.upstream.json", "{")
    market.skill()
    assert states(market, exit_code=2) == {"xlsx": "failed", "docx": "failed", "pdf": "current"}
    assert (
        "no .upstream.json" in market.cli("import", "--update", "query_order", exit_code=2).stdout
    )
    assert "no skill named" in market.cli("import", "--update", "nope", exit_code=1).stderr
    unknown = market.cli("import", source.root, "--only=slides", "--only=slidez", exit_code=1)
    assert "did you mean 'slides'" in unknown.stderr
    assert "no branch" in market.cli("import", source.root, "--ref=nope", exit_code=2).stderr
    assert not (market.root / "skills/slides").exists()


@pytest.mark.parametrize("layout", ["clone", "download", "folder of clones"])
def test_what_git_ignores_is_left_out(market, source, tmp_path, layout):
    source.write(".gitignore", ".env\nnode_modules/\n")
    source.write("skills/pdf/.env", "PASSWORD=hunter2\n")
    source.write("node_modules/tool/SKILL.md", skill_md("tool"))
    if layout == "download":
        shutil.rmtree(source.root / ".git")
    where = source.root
    if layout == "folder of clones":
        where = tmp_path / "clones"
        shutil.move(source.root, where / "collection")
    done = market.cli("import", where)
    assert "left out what Git ignores there: .env" in done.stderr
    assert "node_modules/tool: Git ignores it" in done.stdout
    assert "4 imported, 1 skipped" in done.stdout
    assert not list(market.root.rglob(".env"))


def test_the_report_ends_with_the_losses_and_a_clash_can_be_renamed(market, source):
    for plugin in ("git", "npm"):
        source.write(f"{plugin}/init/SKILL.md", skill_md("init"))
    source.write("skills/pdf/forms/SKILL.md", skill_md("forms"))
    for number in range(30):
        (source.root / f"link{number}").symlink_to("skills/pdf")
        (source.root / f"copy{number}").mkdir()
        (source.root / f"copy{number}/SKILL.md").symlink_to("../skills/pdf/SKILL.md")
    lines = market.cli("import", source.root).stdout.splitlines()
    assert len(lines) < 15
    skipped = [line for line in lines if line.startswith("skipped")]
    assert skipped[0] == "skipped npm/init: the name init already belongs to skills/git/init"
    assert "skills/pdf/forms: it is inside another skill" in skipped[1]
    ambiguous = market.cli("import", source.root, "--rename=init=init-npm", exit_code=1)
    assert "git/init, npm/init" in ambiguous.stderr
    again = market.json("import", source.root, "--only=forms", "--rename=npm/init=init-npm")
    assert again == {"imported": ["init-npm", "forms"], "skipped": []}


def test_a_collection_needs_one_exception_for_each_rule(market, source):
    market.cli("init")
    market.commit()
    market.cli("import", source.root, "--tier=L2", "--owner=commerce")
    text = (market.root / POLICY_FILE).read_text()
    assert text.endswith("skills: [\n      docx, pdf, slides, xlsx]}\n")
    assert {waiver.rule for waiver in read_policy(text.encode()).exceptions} == {"tier"}
    market.git("commit", "-m", "Allow the collection", POLICY_FILE)
    assert market.json("review")["passed"]
    market.write("skills/pdf/.upstream.json", {"source": "/a", "name": "fill-forms"})
    errors = [f for f in market.json("review", exit_code=1)["findings"] if f["severity"] == "error"]
    assert [(each["rule"], each["skill"]) for each in errors] == [("naming", "pdf")]


@pytest.fixture
def site(source, listen, tmp_path):
    """The address of `source` on a web server. Its group and a folder are named like pages."""
    source.git("tag", "v1")
    source.git("branch", "plain")
    source.git("checkout", "-qb", "feature/new/pdf")
    source.write("skills/pdf/notes.md", "On the branch.\n")
    source.write("my tree/blob/SKILL.md", skill_md("odd"))
    source.commit()
    source.git("clone", "-q", "--bare", ".", str(bare := tmp_path / "web/org/tree/repo.git"))
    source.git("-C", str(bare), "update-server-info")
    return listen(SharedDataMiddleware(NotFound(), {"/": str(tmp_path / "web")})) + "/org/tree/repo"


@pytest.mark.parametrize(
    ("page", "path", "branch"),
    [
        ("tree/plain/skills/pdf", "skills/pdf", "plain"),
        ("-/tree/feature/new/pdf/skills/pdf/?ref_type=heads", "skills/pdf", "feature/new/pdf"),
        ("blob/v1/skills/pdf/SKILL.md#L3", "skills/pdf", None),
        ("-/blob/feature%2Fnew%2Fpdf/my%20tree/blob/SKILL.md", "my tree/blob", "feature/new/pdf"),
    ],
)
def test_the_address_of_a_page_gives_its_folder(market, site, page, path, branch):
    [name] = market.json("import", f"{site}/{page}")["imported"]
    found = record(market, name)
    assert (found["source"], found["path"], found.get("branch")) == (f"{site}.git", path, branch)
    assert "LICENSE" in files(market, name)
    if name == "pdf":
        assert (b"branch" in files(market, name)["notes.md"]) == (branch == "feature/new/pdf")


def test_the_address_of_a_commit_and_later_updates(market, source):
    page = f"{source.root.as_uri()}/tree/{source.git('rev-parse', 'HEAD')[:10]}/skills"
    edit(source, "skills/pdf/notes.md", "Notes", "Later")
    source.commit()
    assert len(market.json("import", page)["imported"]) == 4
    assert files(market, "pdf")["notes.md"] == b"Notes.\n"
    assert states(market, "pdf") == {"pdf": "updated"}


def test_an_address_that_leads_nowhere_says_which_part_is_wrong(market, site):
    for page, said in {
        f"{site}/tree/gone/skills": "has no branch, tag or commit with which gone/skills begins",
        f"{site}/tree/v1/skills/gone": "has no folder skills/gone at v1",
        f"{site}/blob/v1/skills/pdf/notes.md": "give the address of a folder, or of a SKILL.md",
        f"{site}x/-/tree/v1": f"cannot read {site}x:",
    }.items():
        assert said in market.cli("import", page, exit_code=2).stderr


def test_a_repository_whose_own_address_looks_like_a_page(market, source, tmp_path):
    moved = shutil.copytree(source.root, tmp_path / "src/tree/collection")
    assert len(market.json("import", moved.as_uri())["imported"]) == 4


def committed(market):
    market.commit()
    return set(market.git("ls-files", "-z", "skills/pdf").replace("skills/pdf/", "").split("\0"))


@pytest.fixture
def built(market, source):
    """Upstream has files that the marketplace's rules hide."""
    market.write(".gitignore", "build/\n*.png\n*.upstream-conflict\n.env\n")
    source.write("skills/pdf/build/[a] template.txt", "One.\n")
    source.commit()


def test_the_marketplaces_ignore_rules_hide_no_imported_file(market, source, built):
    said = market.cli("import", source.root, "--only", "pdf").stderr
    assert "commit skills/.gitignore too" in said
    assert {"build/[a] template.txt", "logo.png"} <= committed(market)
    assert market.json("sync")["refused"] == [] and market.json("review", "--all")["passed"]

    market.write("skills/pdf/logo.png", b"\0ours")
    market.write("skills/pdf/.env", "Mine.")
    for path in ("logo.png", "docs/build/new.txt"):
        source.write(f"skills/pdf/{path}", b"\0theirs")
    source.commit()
    assert states(market, exit_code=1) == {"pdf": "conflict"}
    assert "conflict with upstream" in market.cli("review", exit_code=1).stdout
    assert "docs/build/new.txt" in (paths := committed(market)) and ".env" not in paths


@pytest.mark.parametrize("is_fresh_clone", [False, True])
def test_an_update_puts_back_what_ignore_rules_lost(market, source, built, is_fresh_clone):
    market.cli("import", source.root, "--only", "pdf")
    (market.root / "skills/.gitignore").unlink()
    market.git("add", "--force", "skills/pdf/logo.png")
    assert "build/[a] template.txt" not in committed(market)
    (market.root / "skills/pdf/logo.png").unlink()
    market.commit()
    if is_fresh_clone:
        shutil.rmtree(market.root / "skills/pdf/build")
        edit(source, "skills/pdf/build/[a] template.txt", "One", "Two")
        source.commit()
    assert states(market, "--check", exit_code=1) == {"pdf": "outdated"}
    assert states(market) == {"pdf": "updated"} and states(market) == {"pdf": "current"}
    assert "build/[a] template.txt" in (paths := committed(market)) and "logo.png" not in paths


def test_a_file_that_the_skills_own_rules_hide_is_named(market, source):
    source.write("skills/pdf/.gitignore", "notes.md\n")
    source.commit()
    said = market.cli("import", source.root.as_uri(), "--only", "pdf").stderr
    assert "skills/pdf/.gitignore makes Git ignore skills/pdf/notes.md" in said
    market.commit()
    assert states(market) == {"pdf": "current"}
