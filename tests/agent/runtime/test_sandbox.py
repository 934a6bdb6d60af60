import os
import subprocess
import sys

import pytest

from skillramp import SkillrampError
from skillramp.agent.runtime.sandbox import isolation
from tests.support.agent import hide_bubblewrap, need_sandbox

TRIES = """
    import os, socket
    def can(action):
        try:
            action()
        except OSError:
            return False
        return True
    def run(params):
        return {
            "read": can(lambda: open(params["file"]).read()),
            "write": can(lambda: open(params["file"], "a")),
            "connect": can(lambda: socket.create_connection(("127.0.0.1", params["port"])).close()),
            "variable": "TEST_SECRET" in os.environ,
            "other variable": "TEST_OTHER" in os.environ,
            "change its code": can(lambda: open(__file__, "a")),
        }
    """
PLACES = {"file": "string", "port": "integer"}


@pytest.fixture
def tries(agent, service, monkeypatch):
    need_sandbox()
    monkeypatch.setenv("TEST_SECRET", "one")
    monkeypatch.setenv("TEST_OTHER", "two")

    def tries(access, file=agent.folder / "note.txt", **options):
        file.write_text("private")
        agent.skill(TRIES, parameters=PLACES, access=access)
        params = {"file": str(file), "port": service.server_port}
        data = agent.session(**options).call("do_it", params).data
        return {action for action, worked in data.items() if worked}

    return tries


@pytest.mark.parametrize(
    ("access", "allowed"),
    [
        ({}, set()),
        ({"files": "read"}, {"read"}),
        ({"files": "write"}, {"read", "write"}),
        ({"network": True}, {"connect"}),
        ({"env": ["TEST_SECRET"]}, {"variable"}),
    ],
)
def test_a_skill_gets_what_its_access_names_and_no_more(tries, access, allowed):
    assert tries(access) == allowed


def test_files_means_only_the_hosts_folders(tries, market):
    assert tries({"files": "write"}, folders=[]) == set()
    assert tries({"files": "write"}, file=market.root / "note.txt") == set()


def test_a_link_does_not_lead_out_of_a_granted_folder(tries, agent, market):
    (agent.folder / "link").symlink_to(market.write("note.txt", ""))
    assert tries({"files": "write"}, file=agent.folder / "link") == set()


def test_a_changed_variable_reaches_the_next_call(agent, monkeypatch):
    agent.skill("import os\ndef run(params): return os.getenv('KEY')", access={"env": ["KEY"]})
    session = agent.session()
    for value in ("old", "new"):
        monkeypatch.setenv("KEY", value)
        assert session.call("do_it").data == value


def test_without_a_sandbox_it_says_so_once_and_still_hides_variables(agent, monkeypatch, caplog):
    hide_bubblewrap(monkeypatch)
    isolation._warn_once.cache_clear()
    monkeypatch.setenv("TEST_SECRET", "one")
    for _ in range(2):
        assert agent.call("import os\ndef run(p): return 'TEST_SECRET' in os.environ").data is False
    assert caplog.text.count("without a sandbox") == 1


def test_a_bubblewrap_that_does_not_work_is_no_sandbox(agent, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    agent.counted()
    result = agent.session(require_sandbox=True).call("do_it")
    assert (result.error_code, agent.runs()) == ("UNAVAILABLE", 0)
    assert "no namespaces" in result.error_message
    assert agent.session().call("do_it").status == "success"


def test_a_folder_that_does_not_exist_is_refused(agent):
    agent.skill()
    with pytest.raises(SkillrampError, match="missing is not a folder"):
        agent.client(folders=[agent.folder / "missing"])


def test_inside_another_sandbox_bubblewrap_is_not_even_tried(monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr("socket.socket", refuse)
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("socket.AF_NETLINK", 16, raising=False)
    assert "inside the sandbox that this process is in" in isolation._probe.__wrapped__("no-bwrap")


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
