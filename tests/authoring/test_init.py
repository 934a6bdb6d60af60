import json
import subprocess

import pytest
import yaml

from skillramp.authoring import new_marketplace
from skillramp.core.protocol.rollouts import Step
from skillramp.repository.forges import GITHUB
from skillramp.rollout.plan import Plan, plan_on_disk
from tests.support.market import Market

COMMIT = "a1" * 20
LOW_TRAFFIC_PLAN = """\
# How a merged version reaches everyone. rollout/<skill>.yaml overrides these keys for one skill.
#
# This plan is for skills with some 50 sessions a day, and decides within a week. In exchange, a rise
# in errors from 1% to 2% usually gets through, and one from 1% to 5% sometimes does.
# `skillramp rollout simulate` gives the chances for your traffic.
start: auto     # auto | manual
steps:          # `hold` is the least time on a step; `approve: true` waits for a person after it
  - {percent: 25, hold: 1d}
  - {percent: 50, hold: 1h}
window: 10m     # a session's outcome is known this long after its first call
margin: 0.05    # promotion needs an error rate below 1.5 times stable's, plus this
deadline: 14d   # a rollout that is still undecided then waits for a person
"""  # noqa: E501 - as 0.2.0 wrote it


def engine_of(root):
    return yaml.safe_load((root / GITHUB.workflow_file).read_text())["env"]["ENGINE"]


@pytest.fixture
def installed_from(monkeypatch, tmp_path):
    """Puts first on the path the record that pip leaves of a package's source."""

    def record(source):
        about = tmp_path / "site/skillramp-0.1.0.dist-info"
        about.mkdir(parents=True)
        (about / "METADATA").write_text("Name: skillramp\nVersion: 0.1.0\n")
        if source:
            (about / "direct_url.json").write_text(json.dumps(source))
        monkeypatch.syspath_prepend(about.parent)

    return record


def test_a_new_marketplace_passes_review_and_syncs(market):
    printed = market.cli("init", "a/b").stdout
    assert "branch protection" in printed
    root = market.root / "a/b"
    assert (root / ".git").is_dir()
    made = Market.__new__(Market)
    made.root = root
    assert made.json("review") == {"passed": True, "findings": []}
    made.commit()
    made.cli("sync")
    assert made.git("status", "--porcelain") == ""
    assert made.json("review", "--all") == {"passed": True, "findings": []}


def test_nothing_is_overwritten(market):
    market.write("README.md", "Ours.")
    market.write(".gitignore", "*.log")
    settings = (market.root / "catalog/catalog.yaml").read_bytes()
    assert market.json("init")["kept"] == ["README.md", "catalog/catalog.yaml"]
    assert (market.root / "README.md").read_text() == "Ours."
    assert (market.root / "catalog/catalog.yaml").read_bytes() == settings
    assert (market.root / ".gitignore").read_text() == "*.log\n.skillramp/\n__pycache__/\n"
    assert market.json("init")["written"] == []


def test_a_file_in_a_folders_place_stops_it_before_it_writes(market):
    market.write("review", "not a folder")
    assert "Not a directory" in market.cli("init", exit_code=2).stderr
    assert not (market.root / "README.md").exists()


def test_the_plan_spells_out_the_defaults_and_its_example_loads(market):
    market.cli("init")
    assert plan_on_disk(market.root, None) == Plan()
    text = (market.root / "rollout/defaults.yaml").read_text()
    market.write("rollout/defaults.yaml", text.replace("#   measures", "measures"))
    assert [each.better for each in plan_on_disk(market.root, None).measures] == ["lower", None]


def test_a_stored_plan_for_low_traffic_loads_and_passes_review(market):
    market.commit()
    market.write("rollout/defaults.yaml", LOW_TRAFFIC_PLAN)
    steps = Step(25, 86400), Step(50, 3600)
    assert plan_on_disk(market.root, None) == Plan(steps=steps, margin=0.05)
    assert market.json("review")["findings"] == []


def test_an_editor_finds_each_schema_in_the_marketplace(market):
    market.cli("init")
    settings = json.loads((market.root / ".vscode/settings.json").read_text())
    assert settings["yaml.schemas"]["./.schemas/skill.json"] == "**/skill.yaml"
    urls = [*settings["yaml.schemas"], *(each["url"] for each in settings["json.schemas"])]
    assert {market.root / url for url in urls} == set((market.root / ".schemas").iterdir())


def test_codeowners_alone(market):
    market.write("catalog/catalog.yaml", {"teams": {"commerce": {"github": "@acme/commerce"}}})
    folder = market.skill()
    assert market.json("init", "--codeowners")["written"] == [".github/CODEOWNERS"]
    assert [path.name for path in (market.root / ".github").iterdir()] == ["CODEOWNERS"]
    market.write(f"{folder}/skill.yaml", "name: [")
    assert "broken YAML" in market.cli("init", "--codeowners", exit_code=1).stderr
    assert f"/{folder}/ @acme/commerce\n" in (market.root / ".github/CODEOWNERS").read_text()


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("https://git.invalid/a/skillramp.git", "https://git.invalid/a/skillramp.git"),
        ("git+https://me:secret@git.invalid/a/b", "https://git.invalid/a/b"),
        ("git@git.invalid:a/skillramp.git", "ssh://git@git.invalid/a/skillramp.git"),
    ],
)
def test_a_given_commit_is_used_as_it_is(market, given, url):
    assert market.cli("init", "--engine", f"{given}@{COMMIT}").stderr == ""
    assert engine_of(market.root) == f"git+{url}@{COMMIT}"


@pytest.mark.parametrize("ref", ["", "@main", "@v1"])
def test_a_branch_or_tag_is_pinned_to_its_commit(market, tmp_path, ref):
    source = Market(tmp_path / "engine")
    commit = source.commit()
    source.git("tag", "-a", "v1", "-m", "First")
    market.cli("init", "--engine", source.root.as_uri() + ref)
    assert engine_of(market.root) == f"git+{source.root.as_uri()}@{commit}"


def test_an_engine_out_of_reach_gets_this_copys_commit(market, tmp_path, installed_from):
    installed_from({"url": "https://git.invalid/a.git", "vcs_info": {"commit_id": COMMIT}})
    absent = (tmp_path / "absent").as_uri()
    assert "did not confirm" in market.cli("init", "--engine", absent).stderr
    assert engine_of(market.root) == f"git+{absent}@{COMMIT}"


@pytest.mark.parametrize("given", ["skillramp", "--upload-pack=x", 'file:///a"${{ b }}', ""])
def test_what_is_not_a_git_url_is_refused(market, given):
    assert "not a Git URL" in market.cli("init", "x", f"--engine={given}", exit_code=2).stderr
    assert not (market.root / "x").exists()


def test_the_default_engine_is_the_installed_one(market, installed_from):
    installed_from({"url": "https://git.invalid/a.git", "vcs_info": {"commit_id": COMMIT}})
    market.cli("init")
    assert engine_of(market.root) == f"git+https://git.invalid/a.git@{COMMIT}"


def test_a_clone_stands_for_its_origin(market, installed_from):
    commit = market.commit()
    market.git("remote", "add", "origin", "https://git.invalid/a.git")
    installed_from({"url": market.root.as_uri(), "dir_info": {}})
    chosen = new_marketplace.choose_engine(None, market.root)
    assert chosen.requirement == f"git+https://git.invalid/a.git@{commit}"


def test_an_unknown_engine_is_named_by_init_and_by_the_workflow(market, installed_from):
    installed_from(None)
    assert "skillramp.git@COMMIT" in market.cli("init").stderr
    workflow = yaml.safe_load((market.root / GITHUB.workflow_file).read_text())
    (step,) = (s for s in workflow["jobs"]["review"]["steps"] if "ENGINE" in s.get("run", ""))
    done = subprocess.run(["sh", "-c", step["run"]], env=workflow["env"], capture_output=True)
    assert done.returncode != 0
    assert b"set it in .github/workflows/review.yml" in done.stderr
