"""The CI files that `init` writes: linted, and their scripts run on local repositories."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from skillramp.catalog.site.snippets import INSTALL_SKILLRAMP
from tests.support.market import Market
from tests.support.programs import require

ROOT = Path(__file__).parents[2]
ENGINE = "https://git.invalid/skillramp.git@" + "a1" * 20


def shell(script, cwd, env):
    """Runs a job's script with this environment's skillramp. The script installs nothing."""
    prelude = 'pip() { echo "pip $*"; }; apt-get() { :; }; npm() { :; }\n'
    env = env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", "-eo", "pipefail", "-c", prelude + script]
    return subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)


def gitlab_job(market, name, **env):
    pipeline = yaml.safe_load((market.root / ".gitlab-ci.yml").read_text())
    lines = [*pipeline[name]["before_script"], *pipeline[name]["script"]]
    script = "\n".join(line if isinstance(line, str) else "\n".join(line) for line in lines)
    env |= {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", **pipeline["variables"]}
    return shell(script, market.root, env)


@pytest.mark.parametrize("linter", [["zizmor", "--offline"], ["actionlint"]], ids=" ".join)
def test_the_linters_find_nothing_in_githubs_workflows(market, linter):
    market.cli("init", "--pages")
    files = [file for root in (ROOT, market.root) for file in root.glob(".github/workflows/*")]
    done = subprocess.run([require(linter[0]), *linter[1:], *files], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_githubs_job_reviews_a_merge_against_its_first_parent_once(market, tmp_path):
    market.cli("init", "--engine", ENGINE)
    market.commit()
    market.git("switch", "-c", "change")
    market.skill(description="Orders.")
    market.commit()
    market.git("switch", "--detach", "main")
    market.skill("export_table", description="Merged since the pull request was opened.")
    market.commit()
    market.git("merge", "--no-ff", "change", "-m", "Merge")
    workflow = yaml.safe_load((market.root / ".github/workflows/review.yml").read_text())
    assert workflow["env"]["BASE"].endswith("|| 'HEAD^1' }}")
    runs = [step.get("run", "") for step in workflow["jobs"]["review"]["steps"]]
    (script,) = [run for run in runs if "skillramp review" in run]
    summary = tmp_path / "summary.md"
    done = shell(script, market.root, {"BASE": "HEAD^1", "GITHUB_STEP_SUMMARY": str(summary)})
    assert done.returncode == 1, done.stderr
    assert "::error file=skills/shop/query_order/skill.yaml" in done.stdout
    assert "file=skills/shop/export_table" not in done.stdout
    assert summary.read_text().startswith("## Skill review failed")


REVIEWERS = {"type": "required_reviewers", "reviewers": [{"type": "Team"}]}


@pytest.mark.parametrize(
    ("has_key", "rules", "says"),
    [
        ("true", [{"type": "branch_policy"}, REVIEWERS], ""),
        ("false", [], "::notice::Evals were skipped"),
        ("true", [{"type": "branch_policy"}], "::error::Evals did not run"),
        ("true", [REVIEWERS | {"reviewers": []}], "::error::Evals did not run"),
        ("true", None, "::error::Evals did not run"),
    ],
)
def test_githubs_evals_run_only_with_a_key_that_reviewers_guard(
    market, tmp_path, has_key, rules, says
):
    require("jq")
    market.cli("init")
    workflow = yaml.safe_load((market.root / ".github/workflows/review.yml").read_text())
    first, *others = workflow["jobs"]["evals"]["steps"]
    assert workflow["jobs"]["evals"]["environment"] == "evals"
    assert {step["if"] for step in others} == {"steps.key.outputs.found"}
    answer = "false" if rules is None else f"echo '{json.dumps({'protection_rules': rules})}'"
    (output := tmp_path / "output").touch()
    env = {"HAS_KEY": has_key, "GITHUB_OUTPUT": str(output)}
    done = shell(f"gh() {{ {answer}; }}\n{first['run']}", market.root, env)
    assert (done.stdout[: len(says)], done.returncode) == (says, "error" in says)
    assert output.read_text() == ("" if says else "found=yes\n")


def test_gitlabs_pipeline_fits_its_schema_and_nothing_is_written_for_github(market):
    market.cli("init", "new", "--forge", "gitlab", "--engine", ENGINE)
    root = market.root / "new"
    assert not (root / ".github").exists()
    assert f'pip install "git+{ENGINE}"' in (root / "README.md").read_text()
    assert "`.gitlab/CODEOWNERS`" in (root / "README.md").read_text()
    command = [require("check-jsonschema"), "--builtin-schema", "vendor.gitlab-ci"]
    done = subprocess.run([*command, root / ".gitlab-ci.yml"], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
    assert market.json("init", "new")["written"] == []


def test_gitlabs_job_uses_the_engine_and_the_policy_of_the_target_branch(market, tmp_path):
    market.cli("init", "--forge=gitlab", "--engine", ENGINE)
    market.commit()
    market.git("switch", "-c", "change")
    market.skill("orders")
    waiver = {"rule": "naming", "skill": "orders", "reason": "Mine.", "expires": "2999-01-01"}
    market.write("review/policy.yaml", {"exceptions": [waiver]})
    pipeline = (market.root / ".gitlab-ci.yml").read_text()
    market.write(".gitlab-ci.yml", pipeline.replace("git.invalid", "other.invalid"))
    market.commit()
    market.git("clone", "--single-branch", "--branch=change", ".", tmp_path / "runner")
    runner = Market.__new__(Market)
    runner.root = tmp_path / "runner"

    done = gitlab_job(runner, "review")
    assert done.returncode == 1, done.stderr
    assert f"pip install git+{ENGINE}\n" in done.stdout
    assert "error[naming]" in done.stderr
    issues = json.loads((runner.root / "gl-code-quality-report.json").read_text())
    (naming,) = (i for i in issues if (i["check_name"], i["severity"]) == ("naming", "major"))
    assert naming["location"] == {"path": "skills/shop/orders/skill.yaml", "lines": {"begin": 1}}
    assert len({issue["fingerprint"] for issue in issues}) == len(issues)
    assert (runner.root / "review.md").read_text().startswith("## Skill review failed")

    keyless = gitlab_job(runner, "evals")
    assert (keyless.returncode, "Protect variable" in keyless.stderr) == (1, True)

    market.git("switch", "main")
    market.skill("draw_chart")
    market.commit()
    behind = gitlab_job(runner, "review")
    assert (behind.returncode, "Rebase it" in behind.stderr) == (1, True)


def test_gitlabs_evals_job_fails_a_skill_that_got_worse_and_keeps_other_secrets(market):
    market.cli("init", "--forge=gitlab", "--engine", ENGINE)
    market.write("review/policy.yaml", {"evals": {"agent": "cat .agents/skills/*/SKILL.md; env"}})
    checks = [{"contains": "Paris"}, {"not_contains": "hunter2"}]
    evals = [{"id": 1, "prompt": "The capital?", "checks": checks}]
    market.write("skills/find-capital/tests/evals.json", {"evals": evals})
    front = "---\nname: find-capital\ndescription: Use when asked.\n---\n"
    market.write("skills/find-capital/SKILL.md", f"{front}It is Paris.\n")
    market.commit()
    market.git("remote", "add", "origin", market.root)
    market.git("switch", "-c", "change")
    market.write("skills/find-capital/SKILL.md", f"{front}Guess.\n")
    done = gitlab_job(market, "evals", EVALS_ANTHROPIC_API_KEY="made-up", DEPLOY_KEY="hunter2")
    assert done.returncode == 1, done.stderr
    assert "worse" in (market.root / "evals.md").read_text()


def test_codeowners_is_kept_current_where_gitlab_reads_it(market):
    teams = {"operators": {"gitlab": "@acme/ops"}, "commerce": {"github": "@acme/shop"}}
    market.write("catalog/catalog.yaml", {"teams": teams})
    assert "set `forge: gitlab`" in market.cli("init", "--forge=GitLab").stderr
    market.commit()
    market.skill(tier="L1")

    def stale():
        findings = market.json("review")["findings"]
        return [each["message"] for each in findings if each["rule"] == "ownership"]

    assert ["CODEOWNERS" in message for message in stale()] == [True]
    assert market.json("init", "--codeowners")["written"] == [".gitlab/CODEOWNERS"]
    assert stale() == []
    lines = (market.root / ".gitlab/CODEOWNERS").read_text().splitlines()
    owned = (".gitlab-ci.yml", ".gitlab/", "CODEOWNERS", "docs/CODEOWNERS")
    assert lines[1:6] == ["[skillramp]", *(f"/{path} @acme/ops" for path in owned)]
    assert lines[-1] == "/skills/shop/query_order/ @acme/shop"


@pytest.mark.parametrize("path", ["CODEOWNERS", "docs/CODEOWNERS"])
def test_a_file_that_gitlab_would_read_in_place_of_codeowners_fails(market, path):
    market.cli("init", "--forge=gitlab")
    market.commit()
    market.write(path, "* @anyone\n")
    market.write(".github/CODEOWNERS", "* @anyone\n")
    said = market.cli("review", exit_code=1)
    assert f"{path}:1: error[ownership] this file takes the place" in said.stdout + said.stderr


def test_each_job_that_installs_the_engine_can_read_a_private_one(market):
    market.cli("init", "--pages", "--engine", ENGINE)
    workflows = (yaml.safe_load(f.read_text()) for f in market.root.glob(".github/workflows/*"))
    steps = (step for each in workflows for job in each["jobs"].values() for step in job["steps"])
    installs = [step for step in steps if "pip install" in step.get("run", "")]
    assert ["ENGINE_TOKEN" in step.get("env", {}) for step in installs] == [True] * 3


@pytest.mark.parametrize(
    ("engine", "printed"),
    [
        (f"git+{ENGINE}", f"pip install git+{ENGINE}\n"),
        ("git+file://${{ github.workspace }}@${{ github.sha || 'HEAD^1' }}", "pip install .\n"),
        ("", "ENGINE is not set in the CI file. Ask an operator where to get skillramp.\n"),
    ],
)
def test_a_contributor_installs_what_the_ci_file_names(market, engine, printed):
    market.write(".github/workflows/review.yml", f'env:\r\n  ENGINE: "{engine}"\r\n')
    market.commit()
    assert shell(INSTALL_SKILLRAMP.partition("\n")[2], market.root, {}).stdout == printed
