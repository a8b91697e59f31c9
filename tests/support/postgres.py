"""A PostgreSQL server of the tests' own, on loopback."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from support.waiting import wait_until


@pytest.fixture(scope="session")
def postgres_server():
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("needs PostgreSQL's server programs: apt install postgresql")
    programs = Path(initdb).resolve().parent
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with tempfile.TemporaryDirectory(prefix="buslens-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        quietly = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(
            [initdb, "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "-N"], check=True, **quietly
        )
        options = ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with subprocess.Popen([programs / "postgres", *options], **quietly) as server:
            try:
                ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", port]
                wait_until(lambda: subprocess.run(ready).returncode == 0)
                yield f"postgresql://test@127.0.0.1:{port}"
            finally:
                server.send_signal(signal.SIGQUIT)


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of a new, empty database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"
