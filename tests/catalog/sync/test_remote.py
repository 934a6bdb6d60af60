"""`serve --repo`: a private repository over HTTP, with Git's own credentials."""

import base64
import functools
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from skillramp.catalog.controller.notifications import signature
from skillramp.catalog.sync.branch import Branch
from tests.support.catalog import Catalog
from tests.support.market import Market
from tests.support.server import Server, eventually


@pytest.fixture
def forge(market):
    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if not server.up:
                self.send_error(502)
            elif (
                self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:hunter2').decode()}"
            ):
                super().do_GET()
            else:
                self.send_response(401)
                self.send_header("WWW-Authenticate", "Basic")
                self.end_headers()

    handler = functools.partial(Handler, directory=market.root / ".git")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.up = True
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_it_follows_pushes_and_outlives_an_outage_and_a_force_push(market, forge, tmp_path):
    def push(version, *how):
        market.skill(version=version)
        market.git("add", "-A")
        market.git("commit", "-qm", version, *how)
        market.git("update-server-info")

    def notify(secret="shh"):
        headers = {"X-Hub-Signature-256": signature(secret, b"{}")}
        return server.http.post("/api/v1/push", content=b"{}", headers=headers).status_code

    def has(version):
        return server.get(f"/api/v1/skills/query_order/{version}/archive").is_success

    push("1.0.0")
    host = Market(tmp_path / "host")
    url = f"http://me:hunter2@127.0.0.1:{forge.server_port}"
    server = Server(host, "--repo", url, "--interval", 3600, env={"SKILLRAMP_PUSH_SECRET": "shh"})
    try:
        operator = server.start().token("boss", "operator")
        push("1.1.0")
        assert (notify("guess"), notify()) == (403, 200)
        for token, status in (("guess", 403), ("shh", 200)):
            answer = httpx.post(f"{server.url}/api/v1/push", headers={"X-Gitlab-Token": token})
            assert answer.status_code == status
        eventually(lambda: has("1.1.0"))

        forge.up = False
        notify()
        eventually(lambda: "skillramp_sync_failing 1" in server.get("/metrics").text)
        assert server.is_ready() and has("1.1.0")
        failure = server.post("/api/v1/sync", operator).json()["error"]
        assert failure.startswith("cannot fetch http://127.0.0.1")

        forge.up = True
        push("1.2.0", "--amend")
        notify()
        eventually(lambda: has("1.2.0"))
        assert has("1.1.0")
        assert "force_push" in server.get("/api/v1/audit", operator).text
    finally:
        server.stop()
    files = [server.log, *filter(lambda path: path.is_file(), host.root.rglob("*"))]
    assert not any(b"hunter2" in file.read_bytes() for file in files)


def test_a_bare_remote_whose_head_names_no_branch_is_read_from_main(market, tmp_path):
    market.skill()
    commit = market.commit()
    market.git("init", "--bare", "-b", "master", str(tmp_path / "bare"))
    market.git("push", str(tmp_path / "bare"), "main")
    with Branch(tmp_path, url=str(tmp_path / "bare")).open() as (_, head):
        assert head == commit


@pytest.mark.parametrize("lock", ["config.lock", "HEAD.lock", "refs/skillramp/head.lock"])
def test_a_lock_left_by_a_killed_fetch_stops_no_later_one(market, tmp_path, lock):
    source = Branch(tmp_path, url=str(market.root))
    market.commit()
    with source.open() as (repo, _):
        (repo.root / lock).touch()
    commit = market.commit()
    with source.open() as (_, head):
        assert head == commit


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_any_hash_is_mirrored_where_bare_repositories_must_be_named(
    tmp_path, database, monkeypatch, object_format
):
    subprocess.run(
        ["git", "init", "-qb", "main", f"--object-format={object_format}", tmp_path / "a"]
    )
    market, host = Market(tmp_path / "a"), tmp_path / "host"
    host.mkdir()
    (host / "gitconfig").write_text("[safe]\nbareRepository = explicit\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(host / "gitconfig"))
    catalog = Catalog(market, database)
    catalog.node.source = Branch(host, url=str(market.root))

    for version in ("1.0.0", "1.1.0"):
        market.skill(version=version)
        assert catalog.publish().published == [f"query_order@{version}"]
    catalog.store.close()
