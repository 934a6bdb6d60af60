"""What sessions get changes only when the branch's head asks for it."""

import random
import shutil

import pytest
import yaml

from tests.catalog.sync.test_sync import FOLDER, listed, refused
from tests.support.market import FAILS, WORKS

BETTER = "def run(params):\n    return {'ok': 'better'}\n"


def promote(catalog, market, version="1.1.0", code=BETTER):
    market.skill()
    catalog.publish()
    market.skill(version=version, code=code)
    catalog.publish()
    catalog.steer("promote")


def log(catalog):
    return catalog.get("/api/v1/audit", "operator").json["entries"]


def rename(market, name, **changes):
    """Moves query_order as `git mv` would, and changes keys of its manifest."""
    market.git("mv", FOLDER, f"skills/shop/{name}")
    file = market.root / f"skills/shop/{name}/skill.yaml"
    market.write(str(file), yaml.safe_load(file.read_text()) | {"name": name} | changes)
    return f"skills/shop/{name}"


def test_amending_a_promoted_version_moves_nobody(catalog, market):
    promote(catalog, market)
    assert catalog.resolve("running")["active_version"] == "1.1.0"
    market.skill(version="1.1.0", code=FAILS)
    market.git("commit", "-qa", "--amend", "--no-edit")

    assert "never changes" in refused(catalog.node.sync())[FOLDER]
    assert {catalog.resolve(s)["active_version"] for s in ("running", "new")} == {"1.1.0"}
    assert catalog.status()["state"] == "promoted"


def test_a_colleagues_version_with_the_same_number_moves_nobody(catalog, market):
    promote(catalog, market)
    market.git("checkout", "-qb", "colleague", "HEAD~1")
    market.skill(version="1.1.0", code=FAILS)
    market.commit()
    market.git("merge", "-q", "--no-edit", "-X", "ours", "main")

    assert FOLDER in refused(catalog.node.sync())
    assert listed(catalog) == {"query_order": "1.1.0"}


def test_a_version_that_the_head_has_broken_does_not_start(catalog, market):
    market.skill()
    catalog.publish()
    market.skill(version="1.1.0")
    market.commit()
    market.write(f"{FOLDER}/skill.yaml", "name: [")
    assert catalog.publish().changes == []
    market.skill(version="1.1.0")
    catalog.publish()
    assert catalog.status()["canary"] == "1.1.0"


def test_a_skill_that_is_moved_and_broken_at_once_stays_until_its_folder_goes(catalog, market):
    market.skill()
    catalog.publish()
    market.git("mv", "skills/shop", "skills/commerce")
    market.write("skills/commerce/query_order/skill.yaml", "name: [")
    assert list(refused(catalog.publish())) == ["skills/commerce/query_order"]
    assert listed(catalog) == {"query_order": "1.0.0"}
    shutil.rmtree(market.root / "skills")
    assert (catalog.publish().refused, listed(catalog)) == ([], {})


def test_squashing_the_history_does_not_give_a_name_to_another_folder(catalog, market):
    market.skill()
    catalog.publish()
    other = market.skill(version="2.0.0", domain="aaa")
    catalog.publish()
    market.git("reset", "-q", market.git("commit-tree", "-m", "Squashed", "HEAD^{tree}"))
    report = catalog.node.sync()
    assert (list(refused(report)), report.published, report.changes) == ([other], [], [])


@pytest.mark.parametrize(
    ("skill_md", "cause"), [(False, "no skill.yaml"), (True, "no longer states its version")]
)
def test_removing_only_the_manifest_is_refused(catalog, market, skill_md, cause):
    market.skill()
    if skill_md:
        market.write(f"{FOLDER}/SKILL.md", "---\nname: query_order\ndescription: Use it.\n---\nHi")
    catalog.publish()
    (market.root / FOLDER / "skill.yaml").unlink()
    for _ in range(2):  # the refusal outlasts a commit that does not touch the skill
        assert cause in refused(catalog.publish())[FOLDER]
        assert listed(catalog) == {"query_order": "1.0.0"}
    shutil.rmtree(market.root / FOLDER)
    assert (catalog.publish().refused, listed(catalog)) == ([], {})


def test_deleting_and_restoring_a_skill_are_in_the_audit_log(catalog, market):
    market.skill()
    catalog.publish()
    shutil.rmtree(market.root / FOLDER)
    assert "query_order was deleted from the branch" in catalog.publish().changes[0]
    market.skill()
    catalog.publish()
    assert [entry["action"] for entry in log(catalog)[1:3]] == ["restore", "delete"]


def test_a_script_without_its_code_is_refused_unless_nobody_is_offered_it(catalog, market):
    market.skill(code=None)
    market.skill("draw_chart", code=None, tier="L1")
    assert "needs run.py" in refused(catalog.publish())[FOLDER]
    assert listed(catalog) == {"draw_chart": None}


@pytest.mark.parametrize("how", ["rolled back", "yanked"])
def test_a_rename_does_not_start_from_withdrawn_content(catalog, market, how):
    promote(catalog, market, code=FAILS)
    if how == "yanked":
        market.cli(
            "yank", "query_order", "1.1.0", "--reason=bad", env={"SKILLRAMP_DB": catalog.url}
        )
    else:
        catalog.steer("rollback")
    folder = rename(market, "find_order", version="1.0.0", description="Use to find an order.")
    for _ in range(2):
        assert f"query_order 1.1.0, which was {how}" in refused(catalog.publish())[folder]
        assert listed(catalog) == {"query_order": "1.0.0"}
    market.write(f"{folder}/run.py", WORKS)
    assert (catalog.publish().refused, listed(catalog)) == ([], {"find_order": "1.0.0"})


def test_a_copy_of_withdrawn_content_is_refused_and_another_skill_is_not(catalog, market):
    promote(catalog, market, code=FAILS)
    catalog.steer("rollback")
    copy = market.skill(
        "find_order", code=FAILS, description="Use when the user asks to query order."
    )
    market.skill("draw_chart", code=FAILS)
    assert list(refused(catalog.publish())) == [copy]


def test_a_release_that_changes_only_metadata_is_stable_at_once(catalog, market):
    market.write("rollout/defaults.yaml", "start: manual")
    market.skill()
    catalog.publish()
    metadata = {
        "tier": "L2",
        "owner": "support",
        "teams": ["commerce"],
        "tags": ["a"],
        "author": "x",
    }
    market.skill(version="1.0.1", **metadata)
    market.write(f"{FOLDER}/CHANGELOG.md", "## 1.0.1\n\nSupport owns it now.\n")
    assert catalog.publish().changes == [
        "query_order 1.0.1 promoted: it differs from 1.0.0 only in "
        "tier, owner, teams, author, tags, so it needs no canary"
    ]
    assert catalog.resolve("new")["active_version"] == "1.0.1"
    assert catalog.steer("rollback")["stable"] == "1.0.0"


@pytest.mark.parametrize(
    "changes", [{}, {"owner": "support", "code": BETTER}, {"owner": "support", "timeout_ms": 9}]
)
def test_any_other_release_starts_a_canary(catalog, market, changes):
    market.skill()
    catalog.publish()
    market.skill(version="1.0.1", **changes)
    catalog.publish()
    assert (catalog.status()["stable"], catalog.status()["state"]) == ("1.0.0", "running")


class RandomHistory:
    """Edits a few skills, and joins the commits in every way that Git allows."""

    NAMES = ("alpha", "beta", "gamma")

    def __init__(self, market, seed):
        self.market, self.random = market, random.Random(seed)
        for name in self.NAMES[:2]:
            market.skill(name)
        market.commit()

    def step(self):
        git, way = self.market.git, self.random.choice
        way = way(
            ("commit", "commits", "amend", "revert", "merge", "back-merge", "rebase", "squash")
        )
        if way == "squash":
            git("reset", "-q", git("commit-tree", "-m", "Squashed", "HEAD^{tree}"))
        elif way == "revert":
            git("read-tree", "-u", "--reset", self._earlier_commit())
            self.market.commit()
        elif way == "amend":
            self._edit()
            git("add", "-A")
            git("commit", "-q", "--amend", "--allow-empty", "--no-edit")
        elif way in ("commit", "commits"):
            for _ in range(1 if way == "commit" else 3):
                self._commit()
        else:
            main = git("rev-parse", "HEAD")
            git("reset", "-q", "--hard", self._earlier_commit())
            topic = self._commit()
            if way == "rebase":
                self._commit()
            else:
                first, second = (main, topic) if way == "merge" else (topic, main)
                tree = f"{self.random.choice((main, topic))}^{{tree}}"
                merge = git("commit-tree", "-m", "Merge", "-p", first, "-p", second, tree)
                git("reset", "-q", "--hard", merge)

    def _earlier_commit(self):
        return self.random.choice(self.market.git("rev-list", "-4", "HEAD").split())

    def _commit(self):
        self._edit()
        return self.market.commit()

    def _edit(self):
        choose, root = self.random.choice, self.market.root
        name = choose(self.NAMES)
        folder = self.folder(name)
        edit = choose(("release", "release", "release", "break", "delete", "move", "rename"))
        if edit == "release" or not folder:
            domain = folder.parent.name if folder else "shop"
            version, code = f"1.{self.random.randrange(4)}.0", choose((WORKS, BETTER))
            self.market.skill(name, version, code=code, domain=domain)
        elif edit == "break":
            (folder / "skill.yaml").write_text("name: [")
        elif edit == "move":
            target = root / "skills" / choose(("shop", "desk")) / name
            target.parent.mkdir(exist_ok=True)
            folder.rename(target)
        else:
            shutil.rmtree(folder)
            if edit == "rename" and not self.folder(other := choose(self.NAMES)):
                self.market.skill(other)

    def folder(self, name):
        return next(self.market.root.glob(f"skills/*/{name}"), None)

    def at_head(self, name):
        """Returns the skill's version and code, "broken", or None."""
        if not (folder := self.folder(name)):
            return None
        text = (folder / "skill.yaml").read_text()
        if text == "name: [":
            return "broken"
        return yaml.safe_load(text)["version"], (folder / "run.py").read_text()


@pytest.mark.parametrize("seed", range(3))
def test_over_random_histories_only_the_head_changes_what_sessions_get(catalog, market, seed):
    def served(name):
        skill = catalog.get("/api/v1/snapshot").json["skills"].get(name)
        return skill and {key: skill[key] for key in ("tip", "phases", "withdrawn")}

    history = RandomHistory(market, seed)
    catalog.node.sync()
    for _ in range(14):
        before = {name: (history.at_head(name), served(name)) for name in history.NAMES}
        history.step()
        refusals = {path.rpartition("/")[2] for path in refused(catalog.node.sync())}
        for name, (old_head, old) in before.items():
            head, new = history.at_head(name), served(name)
            assert head != "broken" or name in refusals
            if name in refusals or head == old_head:
                assert new == old
            elif head is None:
                assert new is None
            else:
                assert new["tip"] == head[0]
                now = new["phases"][-1]
                assert head[0] in (now["stable"], now["canary"])
                if old:
                    assert now["stable"] in (old["phases"][-1]["stable"], head[0])
            if new and new["phases"][-1]["canary"] and history.random.random() < 0.6:
                catalog.steer("promote", name)
