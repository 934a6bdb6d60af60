"""A company's network: its own authority, its proxies, a pooler, and a Git host that hangs."""

import os
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import pytest
import trustme
from werkzeug.serving import make_server

from skillramp.core.network import proxy_for
from skillramp.repository.git import GitError, Repository
from tests.support.catalog import Catalog, call
from tests.support.programs import require, unavailable
from tests.support.server import Server, eventually, free_port


@pytest.fixture
def no_proxies(monkeypatch):
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch


@pytest.mark.parametrize(
    ("excepted", "direct", "proxied"),
    [
        ("fd00::/8,example.com", "https://[fd00::1]:8700", "https://[fe00::1]"),
        ("10.0.0.0/8, ::1", "https://10.1.2.3", "https://11.1.2.3"),
        ("[fd00::1]", "https://[fd00::1]", "https://[fd00::2]"),
        (".Example.com", "https://skills.example.com", "https://badexample.com"),
        ("*.example.com", "https://a.example.com", "https://example.org"),
        ("example.com:8700", "https://example.com:8700", "https://example.com"),
        ("https://example.com", "https://example.com/prefix", "https://example.org"),
        ("", "http://localhost:8700", "http://example.com"),
    ],
)
def test_no_proxy_is_read_as_people_write_it(no_proxies, excepted, direct, proxied):
    no_proxies.setenv("all_proxy", "socks://proxy.invalid:1080")
    no_proxies.setenv("NO_PROXY", excepted)
    assert (proxy_for(direct), proxy_for(proxied)) == (None, "socks5://proxy.invalid:1080")


def log_in(market, url, token, inside=()):
    env = {name: value for name, value in os.environ.items() if not name.startswith("SSL_CERT")}
    env |= {"XDG_CONFIG_HOME": str(market.root.parent / "config")}
    command = [*inside, sys.executable, "-m", "skillramp", "login", url]
    done = subprocess.run(command, env=env, input=token, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_a_proxy_that_is_not_needed_breaks_nothing(catalog, market, url, token, no_proxies):
    market.skill()
    catalog.publish()
    no_proxies.setenv("all_proxy", f"socks5://127.0.0.1:{free_port()}")
    no_proxies.setenv("NO_PROXY", "fd00::/8")
    assert "Logged in" in log_in(market, url, token)
    no_proxies.setenv("all_proxy", "gopher://me:hunter2@127.0.0.1:70")
    said = log_in(market, url, token)
    assert ("socks5://" in said, "hunter2" in said) == (True, False)


def test_a_socks_proxy_carries_a_login(catalog, market, url, token, no_proxies):
    market.skill()
    catalog.publish()
    asked = []

    class Socks(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            asked.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2])
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as inner:
                other = {inner: self.request, self.request: inner}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        no_proxies.setenv("all_proxy", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        said = log_in(market, "http://skills.invalid", token)
        proxy.shutdown()
    assert ("Logged in" in said, set(asked)) == (True, {b"skills.invalid"})


def test_the_systems_authorities_are_trusted(catalog, market, token, tmp_path, no_proxies):
    market.skill()
    catalog.publish()
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    server = make_server("127.0.0.1", 0, catalog.app, threaded=True, ssl_context=context)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        url = f"https://localhost:{server.port}"
        assert "certificate" in log_in(market, url, token)
        # The machine's own store is replaced for one process, with no variable to point at it.
        store = Path(ssl.get_default_verify_paths().openssl_cafile).resolve()
        inside = [require("bwrap"), "--dev-bind", "/", "/", "--ro-bind", tmp_path / "company.pem"]
        assert "Logged in" in log_in(market, url, token, [*inside, store])
    finally:
        server.shutdown()
        server.server_close()


@pytest.fixture
def pooled(postgres):
    """The address of an empty database, behind PgBouncer in transaction mode."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    program = program or unavailable("PgBouncer is not installed")
    direct, port = postgres.new_database(), free_port()
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as settings:
        settings.write(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=test\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\n"
        )
        settings.flush()
        Path(settings.name).chmod(0o644)
        user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        with subprocess.Popen([program, "-q", settings.name], user=user) as process:
            eventually(lambda: _accepts(port))
            yield direct.replace(f":{postgres.port}/", f":{port}/")
            process.kill()
    postgres.drop(direct)


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.lowest_versions
def test_a_catalog_works_behind_pgbouncer_and_leaves_nothing_there(market, pooled):
    catalog = Catalog(market, pooled)
    for version in ("1.0.0", "1.1.0"):
        market.skill(version=version)
        catalog.publish()

    def use(number):
        catalog.resolve(f"s{number}")
        catalog.report(call(f"s{number}"))

    use(0)
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(use, range(1, 60)))
    catalog.tick(1)
    assert sum(arm["sessions"] for arm in catalog.status()["arms"].values()) == 60
    catalog.store.close()
    left = "SELECT name FROM pg_settings WHERE source = 'session' AND name LIKE '%timeout'"
    with psycopg.connect(pooled, autocommit=True, prepare_threshold=None) as other:
        for query in (left, "SELECT name FROM pg_prepared_statements") * 3:
            assert other.execute(query).fetchall() == []


def test_a_fetch_that_hangs_ends_with_its_helper_and_needs_no_ps(market, tmp_path, no_proxies):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    no_proxies.setenv("PATH", str(tmp_path / "bin"))
    with socket.create_server(("127.0.0.1", 0)) as silent, Repository(market.root) as repo:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/skills.git"
        with pytest.raises(GitError, match="did not finish within 1 seconds"):
            repo.run("fetch", url, timeout_s=1)
        eventually(
            lambda: all(
                url not in (p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])
            )
        )


@pytest.mark.parametrize("options", [["--behind-proxy"], ["--host", "0.0.0.0"]])
def test_a_server_that_others_can_reach_admits_visitors_only_when_told_to(market, options):
    market.skill()
    market.commit()
    server = Server(market, *options).start()
    try:
        assert {server.get(path).status_code for path in ("/", "/metrics")} == {401}
        said = market.cli("export", "site", env={"SKILLRAMP_URL": server.url}, exit_code=1)
        assert "anonymous: read" in said.stderr
        market.write("catalog/catalog.yaml", {"anonymous": "read"})
        server.publish()
        assert server.get("/").status_code == 200
    finally:
        server.stop()
