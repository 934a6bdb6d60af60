"""A hook never harms the agent."""

import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_ssl_devcert

from skillramp.agent.coding_agents import connection, hook
from skillramp.core import limits
from skillramp.core.protocol import version
from tests.support.engineer import calls, yank
from tests.support.server import free_port
from tests.support.wsgi import Listener


def uses(catalog):
    return sum(calls(catalog).values())


def hook_process(engineer, event, session, *python_options, **fields):
    env = {name: value for name, value in (os.environ | engineer.env).items() if value}
    given = {"hook_event_name": event, "session_id": session, "cwd": str(engineer.root)} | fields
    (stdin := engineer.home / f"{event}-{session}.json").write_text(json.dumps(given))
    command = [sys.executable, *python_options, "-m", "skillramp", "hook", "claude"]
    with stdin.open() as opened:
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=env, stdin=opened, stdout=pipe, stderr=pipe, text=True)


@pytest.mark.parametrize("fault", ["down", "busy", "proxy", "silent"])
def test_the_folder_stays_and_events_wait(catalog, engineer, canary, listen, fault, monkeypatch):
    released, asked = threading.Event(), []

    @Request.application
    def broken(request):
        asked.append(request.path)
        if fault == "silent":
            released.wait(30)
        if fault == "proxy":
            return Response("<html>Please sign in</html>")
        return Response('{"error": "no"}', 503)

    engineer.start(session := canary("canary"))
    engineer.use(session)
    url = f"http://127.0.0.1:{free_port()}" if fault == "down" else listen(broken)
    with monkeypatch.context() as patch:
        patch.setattr(hook, "TimeBudget", lambda: connection.TimeBudget(0.3))
        assert "skills stay as they are" in engineer.start("offline", SKILLRAMP_URL=url)
        engineer.prompt("offline", SKILLRAMP_URL=url)
        engineer.end("offline", SKILLRAMP_URL=url)
    released.set()
    assert (engineer.version(), uses(catalog)) == ("1.1.0", 0)
    assert fault != "silent" or asked == ["/api/v1/check-in"]
    engineer.start("online")
    assert uses(catalog) == catalog.status("write-notes")["arms"]["canary"]["sessions"] == 1


@pytest.mark.parametrize("outdated", ["skillramp here", "the server"])
def test_a_needed_upgrade_is_one_line_and_loses_nothing(
    catalog, engineer, canary, listen, outdated, monkeypatch
):
    is_upgraded = False

    def server(environ, start):
        if is_upgraded or outdated != "the server":
            return catalog.app(environ, start)
        response = Response.from_app(catalog.app, environ)
        del response.headers[version.HEADER]
        return response(environ, start)

    engineer.start(session := canary("canary"))
    with monkeypatch.context() as patch:
        if outdated == "the server":
            engineer.env["SKILLRAMP_URL"] = listen(server)
        else:  # The catalog has nothing new, so only the prompt's own request can find this out.
            patch.setattr(version, "OLDEST_CLIENT", version.PROTOCOL + 1)
        [line] = engineer.prompt(session).splitlines()
        assert f"upgrade {outdated}" in line
        assert engineer.prompt(session) == ""
        engineer.use(session)
        engineer.end(session)
        assert f"upgrade {outdated}" in engineer.cli("feedback", "write-notes", "bad").stderr
        assert engineer.start("next") == line
    assert (engineer.version(), uses(catalog)) == ("1.1.0", 0)
    is_upgraded = True
    assert engineer.start("upgraded") == ""
    [row] = catalog.get("/api/v1/report", "operator").json["rows"]
    assert (row["version"], row["calls"], row["bad"]) == ("1.1.0", 1, 1)


def test_a_download_that_failed_is_tried_again_at_the_next_prompt(
    catalog, engineer, canary, listen
):
    failures = [Response(status=503)]

    @Request.application
    def flaky(request):
        return failures.pop() if failures and request.path.endswith("/archive") else catalog.app

    engineer.env["SKILLRAMP_URL"] = listen(flaky)
    engineer.start(session := canary("canary"))
    assert engineer.version() == "1.0.0"
    engineer.prompt(session)
    assert engineer.version() == "1.1.0"


def test_input_of_any_shape_is_ignored_or_understood(catalog, engineer, monkeypatch):
    engineer.connect("write-notes")
    monkeypatch.setattr(limits, "HOOK_INPUT_BYTES", 300_000)
    huge = json.dumps({"hook_event_name": "Stop", "session_id": "a", "text": "x" * 400_000})
    for stdin in ("", "null", "[1]", b"\xff\x00", "[" * 100_000, '{"session_id": 1}', huge):
        assert engineer.cli("hook", "claude", stdin=stdin).output == ""
    assert engineer.cli("hook", "other", stdin="{}").stdout == ""
    for engineer.agent in ("claude", "codex"):
        for odd in (None, 7, ["a"], {"skill": "../\0", "command": []}, "\0"):
            names = ("tool_input", "prompt", "command_name", "transcript_path", "source", "cwd")
            for event in ("PostToolUse", "UserPromptExpansion", "Stop", "NewEvent"):
                assert engineer.hook(event, tool_name="Skill", **dict.fromkeys(names, odd)) == {}
    for odd in (None, 7, ["a"], {"skill": "../\0", "path": "\0SKILL.md", "command": []}, "\0"):
        fields = dict.fromkeys(
            ("toolArgs", "toolResult", "timestamp", "tool_input", "replies"), odd
        )
        for tool in ("skill", "bash", "view", "read"):
            assert engineer.pass_on("copilot", {"sessionId": "a", "toolName": tool} | fields) == {}
            event = {"hook_event_name": "tool.execute.after", "session_id": "a", "tool_name": tool}
            assert engineer.pass_on("opencode", event | fields) == {}
    assert uses(catalog) == 0


def test_damaged_state_or_an_unusable_cache_does_no_harm(engineer, canary):
    [file] = engineer.cache.glob("hooks/*/state.json")
    file.write_text('{"format": 1, "sess')
    engineer.start(canary("canary"))
    assert engineer.version() == "1.1.0"
    assert "the hook failed" in engineer.start(SKILLRAMP_CACHE=str(engineer.root / ".gitignore"))


def test_hooks_that_start_at_once_agree_on_one_version(catalog, engineer, canary):
    sessions = [canary("canary"), canary("canary")]
    for process in [hook_process(engineer, "SessionStart", each) for each in sessions]:
        assert "reloadSkills" in process.communicate(timeout=60)[0]
    use = {"tool_name": "Skill", "tool_input": {"skill": "write-notes"}}
    using = [hook_process(engineer, "PostToolUse", s, tool_use_id=s, **use) for s in sessions * 2]
    assert [process.communicate(timeout=60) for process in using] == [("", "")] * 4
    for session in sessions:
        engineer.prompt(session)
        engineer.end(session)
    assert [each.name for each in engineer.folder().parent.iterdir()] == ["write-notes"]
    assert (engineer.version(), uses(catalog)) == ("1.1.0", 2)


def test_usual_events_load_only_light_parts_of_the_standard_library(catalog, engineer, url):
    def imports(log):
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    # The catalog is its own proxy here, as it takes a request with a whole URL.
    engineer.env |= {"SKILLRAMP_CACHE": None, "XDG_CACHE_HOME": None, "http_proxy": url}
    engineer.env |= {"no_proxy": None, "NO_PROXY": None}
    engineer.connect("write-notes")
    use = {"tool_name": "Skill", "tool_input": {"skill": "write-notes"}}
    bare = subprocess.run([sys.executable, "-X", "importtime", "-c", ""], capture_output=True)
    for event in ("SessionStart", "UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "Stop"):
        _, log = hook_process(engineer, event, "s1", "-X", "importtime", **use).communicate()
        loaded = {name.partition(".")[0] for name in imports(log) - imports(bare.stderr.decode())}
        assert loaded - sys.stdlib_module_names == {"skillramp"}, event
        assert ("socket" in loaded) != event.startswith("PostToolUse")
        assert loaded.isdisjoint({"dataclasses", "email", "logging", "ssl", "tempfile"}), event
    assert uses(catalog) == 1


def test_a_proxy_gets_its_password_and_may_answer_in_chunks(catalog, engineer, listen, url):
    seen = []

    def proxy(environ, start):
        seen.append((environ["REQUEST_URI"], environ.get("HTTP_PROXY_AUTHORIZATION")))
        response = Response.from_app(catalog.app, environ)
        start(response.status, [each for each in response.headers if each[0] != "Content-Length"])
        return [response.data[:9], response.data[9:]]

    engineer.connect("write-notes")
    address = listen(proxy).replace("//", "//me:p%40ss@")
    engineer.env |= {"http_proxy": address, "no_proxy": None, "NO_PROXY": None}
    yank(catalog, "1.0.0")
    assert "1.0.0 is yanked" in engineer.prompt()
    assert seen == [(f"{url}/api/v1/check-in", "Basic bWU6cEBzcw==")]
    assert not any(b"p%40ss" in file.read_bytes() for file in engineer.cache.rglob("state.json"))
    engineer.prompt(no_proxy="127.0.0.1")
    assert len(seen) == 1


def test_https_goes_through_a_proxys_tunnel_and_is_verified(catalog, engineer, tmp_path):
    tunnels, clients = [], []

    def app(environ, start):
        clients.append(environ.get("HTTP_USER_AGENT", "the hook's own socket"))
        return catalog.app(environ, start)

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            tunnels.append(self.request.recv(4096).decode().partition(" HTTP")[0])
            with socket.create_connection(("127.0.0.1", port)) as server:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {server: self.request, self.request: server}
                while data := (ready := select.select(other, [], [])[0][0]).recv(4096):
                    other[ready].sendall(data)

    engineer.connect("write-notes")
    yank(catalog, "1.0.0")
    certificate = make_ssl_devcert(str(tmp_path / "localhost"), "localhost")
    with (
        closing(Listener(app, certificate=certificate)) as listener,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        port = int(listener.url.rpartition(":")[2])
        engineer.env |= {"SKILLRAMP_URL": f"https://localhost:{port}", "NO_PROXY": None}
        engineer.env |= {"https_proxy": f"127.0.0.1:{proxy.server_address[1]}", "no_proxy": None}
        untrusted = engineer.start()
        trusted = engineer.prompt(SSL_CERT_FILE=certificate[0])
        proxy.shutdown()
    assert "skills stay as they are" in untrusted and "1.0.0 is yanked" in trusted
    assert (set(tunnels), clients) == ({f"CONNECT localhost:{port}"}, ["the hook's own socket"])
