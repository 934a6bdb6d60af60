"""This repository is a marketplace too, and is held to what it asks of others."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import get_args

import pytest

from skillramp import Client
from skillramp.authoring import new_marketplace
from skillramp.core.skill.manifest import Type
from skillramp.core.skill.worktree import read_worktree
from skillramp.repository.forges import GITHUB
from tests.support.market import Market
from tests.support.programs import unavailable

ROOT = Path(__file__).parents[2]
SAMPLES = read_worktree(ROOT)


@pytest.fixture
def samples(tmp_path):
    """A copy, with the session's cache, so that the one PyPI package is installed once."""
    market = Market(tmp_path)
    for folder in ("skills", "catalog", "review", "rollout", ".github"):
        shutil.copytree(ROOT / folder, tmp_path / folder, dirs_exist_ok=True)
    market.commit()
    return market


def run(market, name, params, **options):
    return market.json("run", name, "--params", json.dumps(params), **options)


def need_pypi():
    with Client.local(ROOT) as client:
        result = client.session("probe").call("format_table", {"rows": [{"a": 1}]})
    if result.error_code == "UNAVAILABLE":
        unavailable(result.error_message)


def test_there_is_a_sample_of_every_type_and_tier():
    assert not SAMPLES.broken
    manifests = [package.manifest for package in SAMPLES.packages.values()]
    assert {each.type for each in manifests} == set(get_args(Type))
    assert {each.tier for each in manifests} == {"L1", "L2", "L3"}


def test_review_finds_nothing_and_sync_releases_all(samples):
    need_pypi()
    assert samples.json("review", "--all") == {"passed": True, "findings": []}
    assert f"{len(SAMPLES.packages)} released, 0 refused" in samples.cli("sync").stdout


def test_the_weekly_report_runs_its_four_skills(samples):
    result = run(samples, "generate_weekly_report", {"week_start": "2025-03-03"})
    assert result["data"]["changes"]["orders"]["current"] == 424
    assert "2025-03-03 to 2025-03-09" in result["data"]["prompt"]
    chart = Path(result["files"]["chart.svg"])
    assert "Daily revenue in USD" in chart.read_text()
    shutil.rmtree(chart.parent)


def test_an_order_is_found(samples):
    assert run(samples, "query_order", {"order_number": "a1001"})["data"]["state"] == "shipped"


def test_a_table_is_laid_out_by_a_package_from_pypi(samples):
    need_pypi()
    table = run(samples, "format_table", {"rows": [{"code": "007"}]})["data"]["table"]
    assert table.splitlines()[-1] == "| 007    |"


def test_instructions_name_their_other_file(samples):
    assert "template.md" in run(samples, "write-release-notes", {})["data"]["files"]
    template = run(samples, "write-release-notes", {"file": "template.md"})
    assert "## Fixed" in template["data"]["text"]


def test_files_are_archived_and_none_is_overwritten(samples, monkeypatch):
    monkeypatch.chdir(samples.root)
    samples.write("Downloads/a.pdf", "new")
    documents = samples.write("Downloads/documents/a.pdf", "old").parent
    run(samples, "archive_files", {"folder": "Downloads"})
    kept = {file.name: file.read_text() for file in documents.iterdir()}
    assert kept == {"a.pdf": "old", "a (2).pdf": "new"}


class Carrier(BaseHTTPRequestHandler):
    def do_GET(self):
        known = self.headers["Authorization"] == "Bearer made-up-token"
        self.send_response(200 if known else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"state": "in_transit", "asked": self.path}).encode())


def test_a_parcel_is_tracked_by_the_hosts_service(samples):
    with HTTPServer(("127.0.0.1", 0), Carrier) as carrier:
        threading.Thread(target=carrier.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{carrier.server_port}"
        env = {"TRACKING_URL": url, "TRACKING_TOKEN": "made-up-token"}
        result = run(samples, "track_parcel", {"tracking_number": "SP0001"}, env=env)
    assert result["data"] == {"state": "in_transit", "asked": "/parcels/SP0001"}


def test_this_marketplace_has_what_init_writes():
    starter = new_marketplace.starter_files("ENGINE")
    template = ".github/pull_request_template.md"
    assert (ROOT / template).read_bytes() == starter[template]
    ours = (ROOT / GITHUB.workflow_file).read_bytes().splitlines()
    pairs = zip(ours, starter[GITHUB.workflow_file].splitlines(), strict=True)
    assert [theirs for own, theirs in pairs if own != theirs] == [b'  ENGINE: "ENGINE"']
    editor = new_marketplace.editor_settings("src/skillramp/core/formats/schemas")
    assert (ROOT / ".vscode/settings.json").read_bytes() == editor
