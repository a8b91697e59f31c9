"""Throwaway servers on free loopback ports, for the benchmarks and the tests."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

PASSWORD = "hunter2"
_PATIENCE = 90.0
# /tmp is often in memory, where an fsync is free; and a server's own user may not enter the checkout.
_ON_DISK = "/var/tmp"


class MissingProgram(Exception):
    pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _program(name: str, package: str, *places: str) -> Path:
    found = [path for place in places for path in glob.glob(f"{place}/{name}")] or [shutil.which(name)]
    if found[-1] is None:
        raise MissingProgram(f"needs {name}: apt install {package}")
    return Path(found[-1]).absolute()


class Server:
    url: str
    # PostgreSQL and PgBouncer refuse to run as root.
    user: str | None = None

    def __init__(self) -> None:
        self.port = free_port()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="buslens-server-", dir=_ON_DISK))
        try:
            if self.user:
                shutil.chown(self.folder, self.user)
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self) -> None:
        self._process = process = self._spawn(self._command())
        deadline = time.monotonic() + _PATIENCE
        while not self._is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start:\n{(self.folder / 'log').read_text()}")
            time.sleep(0.02)

    def kill(self) -> None:
        """As a crash would."""
        if self._process:
            family = self._signal(signal.SIGKILL)
            self._process.wait()
            self._process = None
            # A process looks dead before its last thread has let go of its sockets.
            while any(map(_is_alive, family)) or self._answer_to(b"") is not None:
                time.sleep(0.005)

    def restart(self, *, empty: bool = False) -> None:
        self.kill()
        if empty:
            shutil.rmtree(self.folder / "data")
            self._prepare()
        self.start()

    def freeze(self) -> None:
        """Its connections stay open, and nothing answers on them."""
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> list[psutil.Process]:
        family = []
        if self._process and self._process.poll() is None:
            # Stopped first, so that it starts no child in between.
            self._process.send_signal(signal.SIGSTOP)
            parent = psutil.Process(self._process.pid)
            family = [*parent.children(recursive=True), parent]
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family

    def _spawn(self, command: Sequence[str | Path]) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("w") as log:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                user=self.user,
                env=os.environ | self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def _environment(self) -> dict[str, str]:
        return {}

    def _prepare(self) -> None:
        (self.folder / "data").mkdir()

    def _command(self) -> Sequence[str | Path]:
        raise NotImplementedError

    def _is_ready(self) -> bool:
        return self._answer_to(b"") is not None

    def _answer_to(self, request: bytes) -> bytes | None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 5) as connection:
            connection.sendall(request)
            return connection.recv(100) if request else b""
        return None


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Postgres(Server):
    """The role `test` needs no password. Every other role does."""

    user = "nobody" if os.geteuid() == 0 else None

    def __init__(self, *options: str) -> None:
        super().__init__()
        self._programs = _program("initdb", "postgresql", "/usr/lib/postgresql/*/bin").resolve().parent
        self._options = options
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"

    def _prepare(self) -> None:
        self._spawn(
            [self._programs / "initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "-N"]
        ).wait()
        rules = "host all test 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self.folder / "data/pg_hba.conf").write_text(rules)

    def _command(self) -> Sequence[str | Path]:
        listening = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        # A killed server would leave its shared memory behind, unless that is in its own folder.
        memory = ["-c", "dynamic_shared_memory_type=mmap"]
        return [self._programs / "postgres", "-D", "data", *listening, *memory, *self._options]

    def _is_ready(self) -> bool:
        asking = [
            str(self._programs / "pg_isready"),
            "-q",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-U",
            "test",
        ]
        return subprocess.run(asking).returncode == 0

    def __exit__(self, *error: object) -> None:
        if self._process:
            self.thaw()
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
        super().__exit__()


class PgBouncer(Server):
    """In transaction mode, with so few sessions that clients are sure to swap them."""

    user = Postgres.user

    def __init__(self, behind: Postgres) -> None:
        super().__init__()
        self._program = _program("pgbouncer", "pgbouncer", "/usr/sbin")
        self._behind = behind
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"

    def _prepare(self) -> None:
        (self.folder / "users.txt").write_text('"test" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._behind.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users.txt\npool_mode = transaction\n"
            "default_pool_size = 3\nserver_round_robin = 1\n"
        )

    def _command(self) -> Sequence[str | Path]:
        return [self._program, "pgbouncer.ini"]


class Redis(Server):
    def __init__(self, *options: str) -> None:
        super().__init__()
        self._program = _program("redis-server", "redis-server")
        self._options = options
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    def _command(self) -> Sequence[str | Path]:
        listening = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", PASSWORD]
        return [
            self._program,
            *listening,
            "--dir",
            "data",
            "--save",
            "",
            "--appendonly",
            "yes",
            *self._options,
        ]

    def _is_ready(self) -> bool:
        request = f"AUTH {PASSWORD}\r\nPING\r\n".encode()
        return b"PONG" in (self._answer_to(request) or b"")


class RabbitMQ(Server):
    def __init__(self, *settings: str) -> None:
        super().__init__()
        # Debian's command on the PATH is a wrapper for the system's own broker.
        self._program = _program("rabbitmq-server", "rabbitmq-server", "/usr/lib/rabbitmq/bin")
        self._settings = settings
        self._mapper: subprocess.Popen[bytes] | None = None
        self._mapper_port, self._cluster_port = free_port(), free_port()
        self.url = f"amqp://test:{PASSWORD}@127.0.0.1:{self.port}/"

    def __exit__(self, *error: object) -> None:
        if self._mapper:
            self._mapper.kill()
            self._mapper.wait()
        super().__exit__()

    def control(self, *arguments: str) -> str:
        """What `rabbitmqctl` prints."""
        command = [str(self._program.with_name("rabbitmqctl")), *arguments]
        return subprocess.check_output(command, env=os.environ | self._environment(), text=True).strip()

    def _prepare(self) -> None:
        super()._prepare()
        settings = [
            f"listeners.tcp.1 = 127.0.0.1:{self.port}",
            "default_user = test",
            f"default_pass = {PASSWORD}",
        ]
        (self.folder / "rabbitmq.conf").write_text("\n".join([*settings, *self._settings, ""]))
        (self.folder / "plugins").write_text("[].\n")
        # Erlang would otherwise start a port mapper that outlives it.
        self._mapper = self._mapper or self._spawn([_program("epmd", "rabbitmq-server")])

    def _environment(self) -> dict[str, str]:
        return {
            "HOME": str(self.folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._mapper_port),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "none"),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "data"),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_NODENAME": f"buslens{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(self._cluster_port),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
        }

    def _command(self) -> Sequence[str | Path]:
        return [self._program]

    def _is_ready(self) -> bool:
        return "Server startup complete" in (self.folder / "log").read_text()
