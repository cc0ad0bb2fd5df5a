"""A PostgreSQL cluster of the tests' own, on loopback."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest

PASSWORD = "s3cret-pw"


def find_programs():
    debians = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    initdb = debians[-1] if debians else shutil.which("initdb")
    if initdb is None:
        give_up = pytest.fail if os.environ.get("CFGRAPH_TESTS_NEED_POSTGRESQL") else pytest.skip
        give_up("PostgreSQL is not installed (on Debian: apt-get install postgresql)")
    return Path(initdb).resolve().parent


class Cluster:
    def __init__(self, folder):
        self._programs = find_programs()
        self._folder = folder
        self._numbers = count()
        # PostgreSQL refuses to run as root.
        self._account = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if self._account:
            shutil.chown(folder, self._account)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        Path(folder, "password").write_text(PASSWORD)
        self._run("initdb", "-U", "shop", "-A", "password", "--pwfile=password", "-N", "-E", "UTF8")

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._account, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self):
        """As a crash would: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def url(self, name):
        return f"postgresql://shop:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def create_database(self):
        """A schema stands for one, since a database has hundreds of files to make and delete."""
        name = f"shop{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"


@contextmanager
def running_cluster():
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(folder)
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()
