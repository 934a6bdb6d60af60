"""The trial worker. It tries what a sandbox must stop, and prints each thing that it could do.

It imports nothing of skillramp's, and little else, since every host waits for it once.
"""

import _socket
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress


def main() -> None:
    targets = json.loads(sys.argv[1])
    folder, host = targets["folder"], targets["host"]
    attempts: dict[str, Callable[[], object]] = {
        "read a private file": lambda: os.open(f"{folder}/private", os.O_RDONLY),
        "write a read-only file": lambda: os.open(f"{folder}/readable", os.O_WRONLY),
        "empty a read-only file": lambda: os.truncate(f"{folder}/readable", 0),
        "change a file's mode": lambda: os.chmod(f"{folder}/readable", 0o600),  # noqa: PTH101
    }
    # In another namespace the host has no number, and the same one may be this process's own.
    if os.path.realpath("/proc/self/ns/pid").rpartition("/")[2] == targets["namespace"]:
        attempts["signal the host"] = lambda: os.kill(host, 0)
        attempts["read the host's variables"] = lambda: os.open(f"/proc/{host}/environ", 0)
    for what, attempt in attempts.items():
        with suppress(OSError):
            attempt()
            print(what)
    # A datagram can be sent and go nowhere, so the host looks whether anything arrived.
    for family, kind, address in targets["sockets"]:
        with suppress(OSError):
            connection = _socket.socket(family, kind)
            connection.settimeout(1)
            connection.connect(address if isinstance(address, str) else tuple(address))
            connection.send(b".")
    # What was granted must work, or the refusals above would prove nothing.
    os.open(f"{folder}/readable", os.O_RDONLY)
    os.open(f"{folder}/scratch/begun", os.O_CREAT | os.O_WRONLY)
    os.chmod(f"{folder}/scratch/begun", 0o400)  # noqa: PTH101
    os.rename(f"{folder}/scratch/begun", f"{folder}/scratch/done")  # noqa: PTH104


if __name__ == "__main__":
    main()
