"""A PostgreSQL server of the tests' own, on a free loopback port."""

import contextlib
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.programs import unavailable
from tests.support.server import free_port


def _folder_of_programs():
    # Debian keeps the server's programs off the PATH.
    found = shutil.which("pg_ctl") or max(
        Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
    )
    return Path(found).parent if found else unavailable("PostgreSQL is not installed")


def _name(url):
    return url.rpartition("/")[2]


class Postgres:
    def __init__(self, *, durable=False):
        self._programs = _folder_of_programs()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._settings = "" if durable else " -c fsync=off"
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="skillramp-postgres-"))
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "--no-sync", "-A", "trust", "-U", "test", "-E", "UTF8", "--locale=C")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}{self._settings}"
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def new_database(self, copy_of="template1"):
        """Returns the URL of an empty database, or of a copy of the one at another URL."""
        name = f"test_{secrets.token_hex(4)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {_name(copy_of)}")
        return self._url(name)

    def drop(self, url):
        self._execute(f"DROP DATABASE IF EXISTS {_name(url)} WITH (FORCE)")

    def _url(self, name):
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *args):
        command = [self._programs / program, "-D", self.folder / "data", *args]
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, capture_output=True)
