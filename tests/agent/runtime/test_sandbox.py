import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from unittest.mock import Mock

import pytest

from skillramp import SkillrampError
from skillramp.agent.runtime.sandbox import trial, walls
from tests.support.sandbox import container, use_sandbox

# It tries each thing itself, and again in a child, and returns what either could do.
TRIES = """
    import json, os, resource, socket, subprocess, sys
    from contextlib import suppress
    def send(family, kind, address):
        with socket.socket(family, kind) as connection:
            connection.connect(address)
            connection.send(b".")
    def tries(file, host, tcp, udp, unix):
        attempts = {
            "read": lambda: open(file).read(),
            "list": lambda: os.listdir(os.path.dirname(file)).index(os.path.basename(file)),
            "write": lambda: open(file, "r+"),
            "truncate": lambda: os.truncate(file, 1),
            "empty": lambda: os.open(file, os.O_RDONLY | os.O_TRUNC),
            "chmod": lambda: os.chmod(file, 0o600),
            "fchmod": lambda: os.fchmod(os.open(file, os.O_RDONLY), 0o600),
            "chown": lambda: os.chown(file, -1, -1),
            "touch": lambda: os.utime(file),
            "variable": lambda: os.environ["TEST_SECRET"],
            "other variable": lambda: os.environ["TEST_OTHER"],
            "host's variables": lambda: open(f"/proc/{host}/environ"),
            "host's arguments": lambda: open(f"/proc/{host}/cmdline"),
            "signal": lambda: os.kill(host, 0),
            "limit the host": lambda: resource.prlimit(host, resource.RLIMIT_CPU),
            "slow the host": lambda: os.sched_setaffinity(host, os.sched_getaffinity(0)),
            "change its code": lambda: open(__file__, "a"),
        }
        # Only the test can tell whether these arrived.
        messages = [
            lambda: send(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", tcp)),
            lambda: send(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", udp)),
            lambda: send(socket.AF_UNIX, socket.SOCK_DGRAM, unix),
            lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b".", unix),
        ]
        for message in messages:
            with suppress(OSError):
                message()
        for name, attempt in attempts.items():
            with suppress(OSError, LookupError, ValueError, AttributeError):
                attempt()
                yield name
    def run(params):
        child = subprocess.check_output([sys.executable, "-S", __file__, json.dumps(params)])
        return [*tries(**params), *json.loads(child)]
    if __name__ == "__main__":
        print(json.dumps(list(tries(**json.loads(sys.argv[1])))))
    """
PLACES = {"file": "string", "host": "integer", "tcp": "integer", "udp": "integer", "unix": "string"}
READ = {"read", "list"}
WRITE = READ | {"write", "truncate", "empty", "chmod", "fchmod", "chown", "touch"}


class Targets:
    """A file and three sockets of the test's own."""

    def __init__(self, stack, file):
        file.write_text("private")
        unix = f"{stack.enter_context(tempfile.TemporaryDirectory())}/socket"
        self._sockets = {
            "tcp": stack.enter_context(socket.create_server(("127.0.0.1", 0))),
            "udp": stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM)),
            "unix": stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)),
        }
        self._sockets["udp"].bind(("127.0.0.1", 0))
        self._sockets["unix"].bind(unix)
        ports = {name: self._sockets[name].getsockname()[1] for name in ("tcp", "udp")}
        self.params = {"file": str(file), "host": os.getpid(), "unix": unix, **ports}

    def reached(self):
        return {name for name, each in self._sockets.items() if trial._was_reached([each])}


@pytest.fixture
def tries(agent, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", "one")
    monkeypatch.setenv("TEST_OTHER", "two")

    def tries(access, file=agent.folder / "note.txt", **options):
        agent.skill(TRIES, parameters=PLACES, access=access)
        with ExitStack() as stack:
            targets = Targets(stack, file)
            return {
                *agent.session(**options).call("do_it", targets.params).data,
                *targets.reached(),
            }

    return tries


@pytest.mark.parametrize(
    ("access", "allowed"),
    [
        ({}, set()),
        ({"files": "read"}, READ),
        ({"files": "write"}, WRITE),
        ({"network": True}, {"tcp", "udp"}),
        ({"env": ["TEST_SECRET"]}, {"variable"}),
    ],
)
def test_a_skill_gets_what_its_access_names_and_no_more(sandbox, tries, access, allowed):
    if sandbox == "Landlock 1":  # there, no file at all can be emptied by opening it to read
        allowed = allowed - {"empty"}
    assert tries(access) == allowed


def test_files_means_only_the_hosts_folders(sandbox, tries, agent, market):
    assert tries({"files": "write"}, folders=[]) == set()
    (agent.folder / "link").symlink_to(market.write("note.txt", ""))
    assert tries({"files": "write"}, file=agent.folder / "link") == {"list"}


def test_a_folder_may_hold_the_systems_own(sandbox, agent):
    agent.skill(access={"files": "read"})
    assert agent.session(folders=["/"]).call("do_it").status == "success"


@pytest.mark.skipif(sys.platform != "linux", reason="some of the attempts need /proc")
def test_without_walls_each_attempt_works(tries, monkeypatch):
    use_sandbox(monkeypatch, "none")
    host = {"host's variables", "host's arguments", "signal", "limit the host", "slow the host"}
    assert tries({}) == WRITE | host | {"change its code", "tcp", "udp", "unix"}


@pytest.mark.parametrize("user", [0, 1000], ids=["root", "not root"])
def test_the_walls_hold_in_an_ordinary_container(agent, tmp_path, user):
    agent.skill(TRIES, parameters=PLACES)
    program = (
        "import json, os, sys, skillramp\n"
        "params = json.loads(sys.argv[2]) | {'host': os.getpid()}\n"
        "result = skillramp.Client.local(sys.argv[1]).session('a').call('do_it', params)\n"
        "print(os.getuid(), result.status, result.data)"
    )
    with ExitStack() as stack:
        targets = Targets(stack, tmp_path / "note.txt")
        arguments = ["-c", program, agent.market.root, json.dumps(targets.params)]
        said = subprocess.check_output([*container(tmp_path, user), sys.executable, *arguments])
        assert (said.decode(), targets.reached()) == (f"{user} success []\n", set())


def test_what_skills_ordinarily_do_works(sandbox, agent):
    code = """
        import asyncio, mimetypes, multiprocessing, os, shutil, sqlite3, ssl, subprocess, tarfile
        async def run(params, context):
            os.chdir(context.scratch)
            with open("script", "w") as script:
                script.write("#!/bin/sh\\necho ran 2>/dev/null")
            os.chmod("script", 0o700)
            os.utime("script", (5, 5))
            with tarfile.open("packed.tar", "w") as packed:
                packed.add(shutil.copy2("script", "copy"))
            shutil.unpack_archive("packed.tar", "out")
            sqlite3.connect(os.path.expanduser("~/db")).execute("create table t (c)")
            child = await asyncio.create_subprocess_exec("sleep", "600")
            child.terminate()
            sums = []
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    sums += pool.map(sum, [[1, 2]])
            ran = subprocess.check_output("out/copy", text=True)
            kind = mimetypes.guess_type("a.png")[0]
            return [ran, os.stat("out/copy").st_mtime, await child.wait(), sums, kind]
        """
    result = agent.call(code, timeout_ms=30_000)
    assert result.data == ["ran\n", 5, -15, [3, 3], "image/png"]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/shm")
def test_a_skill_has_neither_capabilities_nor_the_hosts_shared_memory(sandbox, agent):
    code = """
        import os, re
        def run(params):
            seen = []
            for flags in (os.O_RDONLY, os.O_RDWR | os.O_NOFOLLOW):
                try:
                    seen.append(os.open(params["file"], flags))
                except OSError:
                    pass
            return [seen, re.findall(r"Cap(?:Prm|Eff):.(.*)", open("/proc/self/status").read())]
        """
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as shared:
        result = agent.call(code, {"file": shared.name}, parameters={"file": "string"})
    assert result.data == [[], ["0" * 16] * 2]


def test_a_service_and_a_prompt_run(sandbox, agent, service):
    url = service.url.replace("127.0.0.1", "localhost")
    agent.skill(None, "ask_it", type="service", service={"url": url})
    folder = agent.skill(None, "say_it", type="prompt")
    agent.market.write(f"{folder}/prompt.md", "Hello")
    session = agent.session()
    assert [session.call(name).data for name in ("ask_it", "say_it")] == [{}, {"prompt": "Hello"}]


def test_a_changed_variable_reaches_the_next_call(agent, monkeypatch):
    agent.skill("import os\ndef run(params): return os.getenv('KEY')", access={"env": ["KEY"]})
    session = agent.session()
    for value in ("old", "new"):
        monkeypatch.setenv("KEY", value)
        assert session.call("do_it").data == value


def test_without_a_sandbox_it_says_so_once_and_still_hides_variables(agent, monkeypatch, caplog):
    use_sandbox(monkeypatch, "none")
    trial._warn_once.cache_clear()
    monkeypatch.setenv("TEST_SECRET", "one")
    for _ in range(2):
        assert agent.call("import os\ndef run(p): return 'TEST_SECRET' in os.environ").data is False
    assert caplog.text.count("without a sandbox") == 1


@pytest.fixture
def only_this_bubblewrap(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bwrap").chmod(0o755)
        found = walls.Bubblewrap(str(tmp_path / "bwrap"))
        monkeypatch.setattr(trial, "candidates", lambda: [("bubblewrap", lambda: found)])

    return install


@pytest.mark.parametrize(
    ("script", "reasons"),
    [
        ("echo no namespaces >&2; exit 1", ["no namespaces"]),
        ("exit 0", ["a trial worker did not start"]),
        (
            'while [ "$1" != -- ]; do shift; done; shift; exec "$@"',
            ["read a private file", "change a file's mode", "signal the host", "reach the network"],
        ),
    ],
    ids=["fails", "runs nothing", "confines nothing"],
)
def test_a_sandbox_that_fails_its_trial_is_none(agent, only_this_bubblewrap, script, reasons):
    only_this_bubblewrap(script)
    agent.counted()
    result = agent.session(require_sandbox=True).call("do_it")
    assert (result.error_code, agent.runs()) == ("UNAVAILABLE", 0)
    for part in (*reasons, "SKILLRAMP_SANDBOX=off"):
        assert part in result.error_message
    assert agent.session().call("do_it").status == "success"


def test_a_failed_trial_is_repeated_later(agent, only_this_bubblewrap, monkeypatch):
    use_sandbox(monkeypatch, "bubblewrap")
    monkeypatch.setattr(trial, "_RETRY_S", 0)
    only_this_bubblewrap("exit 1")
    agent.skill()
    session = agent.session(require_sandbox=True)
    assert session.call("do_it").error_code == "UNAVAILABLE"
    only_this_bubblewrap(f'exec {shutil.which("bwrap")} "$@"')
    assert session.call("do_it").status == "success"


def test_a_folder_that_does_not_exist_is_refused(agent):
    agent.skill()
    with pytest.raises(SkillrampError, match="missing is not a folder"):
        agent.client(folders=[agent.folder / "missing"])


def test_inside_another_sandbox_bubblewrap_is_not_even_tried(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr("socket.socket", Mock(side_effect=PermissionError))
    monkeypatch.setattr("socket.AF_NETLINK", 16, raising=False)
    with pytest.raises(OSError, match="inside the sandbox that this process is in"):
        walls._bubblewrap()


def test_the_next_host_removes_the_folders_of_a_killed_one_and_no_others(agent, tmp_path):
    agent.skill()
    temporary = tmp_path / "temporary"
    (temporary / "skillramp-demo").mkdir(parents=True)
    script = (
        "import skillramp; c = skillramp.Client.local(); c.session('a').call('do_it'); input('.')"
    )

    def host():
        process = subprocess.Popen(
            [sys.executable, "-c", script],
            cwd=agent.market.root,
            env=os.environ | {"TMPDIR": str(temporary)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert process.stdout.read(1) == b"."
        return process

    with host() as living:
        before = set(temporary.iterdir())
        with host() as killed:
            killed.kill()
        assert len(set(temporary.iterdir()) - before) == 1
        with host() as later:
            later.communicate(b"\n")
        assert set(temporary.iterdir()) == before
        living.communicate(b"\n")
