"""Input past each limit, given to real processes that have too little memory to swallow it."""

import io
import os
import resource
import signal
import socket
import subprocess
import sys
import zipfile

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

CAP = 400 << 20
ALIASES = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
PAST_A_LIMIT = {
    "alias_bomb": ({"skill.yaml": f"a0: &a0 [x]\n{ALIASES}"}, "100,000"),
    "deep_yaml": ({"skill.yaml": "- " * 200_000}, "32"),
    "long_yaml": ({"skill.yaml": "# padding\n" * 200_000}, "1 MiB"),
    "many_files": ({f"data/{n}": "" for n in range(600)}, "512"),
    "large_file": ({"data": bytes(6 << 20)}, "5 MiB"),
    "large_skill": ({f"data{n}": bytes(5 << 20) for n in range(4)}, "16 MiB"),
}


def capped(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        timeout=120,
        **options,
    )
    said = (done.stdout + done.stderr).decode()
    assert "Traceback" not in said and "has a bug" not in said, said
    return said


@pytest.mark.parametrize("command", ["review", "sync", "route order"])
def test_a_skill_past_a_limit_is_named_and_the_others_go_on(market, command):
    market.commit()
    market.skill()
    for name, (files, _) in PAST_A_LIMIT.items():
        folder = market.skill(name)
        for path, content in files.items():
            market.write(f"{folder}/{path}", content)
    if command == "sync":
        market.commit()
    lines = capped("-m", "skillramp", "-C", market.root, *command.split()).splitlines()
    for name, (_, limit) in PAST_A_LIMIT.items():
        assert any(name in line and limit in line for line in lines), (name, lines)
    assert any("query_order" in line for line in lines)


@pytest.mark.parametrize("command", ["review", "run huge_file"])
def test_a_file_of_gigabytes_is_not_read(market, command):
    os.truncate(market.write(f"{market.skill('huge_file')}/data", ""), 64 << 30)
    assert "5 MiB" in capped("-m", "skillramp", "-C", market.root, *command.split())


def test_an_archive_bomb_is_not_unpacked():
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb,
        bomb.open("data", "w") as file,
    ):
        for _ in range(1 + (CAP >> 20)):
            file.write(bytes(1 << 20))
    program = (
        "import sys\nfrom skillramp import SkillrampError\n"
        "from skillramp.core.skill import archive\n"
        "try: archive.unpack(sys.stdin.buffer.read(), 'bomb')\n"
        "except SkillrampError as error: print(error)"
    )
    assert "5 MiB" in capped("-c", program, input=packed.getvalue())


def test_a_request_past_a_limit_is_refused_before_it_is_read(market, server):
    market.skill()
    market.commit()
    token = server.start().token()

    def status(header, body=b""):
        head = f"POST /api/v1/events HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n"
        with socket.create_connection(("127.0.0.1", server.port), 30) as connection:
            connection.sendall(f"{head}{header}\r\n\r\n".encode() + body)
            return int(connection.recv(100).split()[1])

    # Neither request ever ends, so only a server that does not wait for the end can answer.
    assert status(f"Content-Length: {64 << 30}") == 413
    assert status("Transfer-Encoding: chunked", b"fffffff\r\n" + bytes((4 << 20) + 9000)) == 413
    assert status("Transfer-Encoding: chunked", b'e\r\n{"events": []}\r\n0\r\n\r\n') == 200
    deep = b'{"events": ' + b"[" * 500_000
    assert status(f"Content-Length: {len(deep)}", deep) == 400
    assert server.get("/healthz").is_success
    server.stop(signal.SIGKILL)  # SIGTERM would wait some seconds for the unfinished requests.
