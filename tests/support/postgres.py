"""A real PostgreSQL server from conda-forge, on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

PASSWORD = "hunter2-0123456789"
ROOT = Path(__file__).resolve().parents[2]
INSTALL = """
source tools/environment.sh
MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} "$(find_package_manager)" create --quiet --yes --prefix "$0" \
  --override-channels --channel conda-forge postgresql=18
"""


class Postgres:
    def __init__(self, *options: str) -> None:
        self.options = options
        self.folder = Path(tempfile.mkdtemp(prefix="linegate-postgres-"))
        # The server does not run as root, and no other user can read root's environments, so it has its own.
        subprocess.run(["bash", "-c", INSTALL, self.folder / "env"], cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
        self.programs = self.folder / "env/bin"
        self.user: dict[str, Any] = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        (self.folder / "password").write_text(PASSWORD)
        setup = "-D data -U gate --pwfile=password --auth=scram-sha-256 --no-sync --no-locale -E UTF8"
        subprocess.run(
            [self.programs / "initdb", *setup.split()],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            check=True,
            **self.user,
        )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://gate:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        self.start()

    def start(self) -> None:
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.programs / "postgres", *options, *self.options], cwd=self.folder, stderr=log, **self.user
            )
        while subprocess.run([self.programs / "pg_isready", "-q", "-d", self.url], check=False).returncode:
            if self.process.poll() is not None:
                raise RuntimeError((self.folder / "log").read_text())
            time.sleep(0.02)

    def crash(self) -> None:
        """With no checkpoint, so the next start recovers from the write-ahead log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def back_up(self) -> None:
        self.crash()
        subprocess.run(["cp", "-a", self.folder / "data", self.folder / "backup"], check=True)
        self.start()

    def restore(self) -> None:
        """While it is down."""
        shutil.rmtree(self.folder / "data")
        (self.folder / "backup").rename(self.folder / "data")

    def query(self, sql: str) -> str:
        return subprocess.check_output([self.programs / "psql", "-XAtq", "-d", self.url, "-c", sql], text=True).strip()

    def emptied(self) -> str:
        """Its URL, with nothing left of any earlier fleet."""
        self.query("SET client_min_messages = warning; DROP SCHEMA IF EXISTS linegate CASCADE")
        return self.url

    def close(self) -> None:
        self.crash()
        shutil.rmtree(self.folder)
