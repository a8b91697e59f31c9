"""`buslens worker`."""

import signal
import threading
from pathlib import Path
from typing import Any

import click

from ..bus.errors import ConfigurationError
from ..bus.workers.options import WorkerOptions
from ..bus.workers.supervisor import Supervisor
from .escaping import one_line
from .options import DURATION, SIZE

COUNT = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("target", metavar="APP:BUS")
@click.argument("queues", metavar="[QUEUE]...", nargs=-1)
@click.option("-c", "--concurrency", type=COUNT, default=1, help="Messages at once in each process.")
@click.option("-p", "--processes", type=click.IntRange(1, 256), default=1, help="Worker processes.")
@click.option("--ordered", is_flag=True, help="Empty each queue before serving the next.")
@click.option("--lease", type=DURATION, default="30s", help="How long a lost worker keeps its messages.")
@click.option("--grace", type=DURATION, default="30s", help="How long running handlers have after a stop.")
@click.option("--max-messages", type=COUNT, help="Exit once a process has run this many.")
@click.option("--max-runtime", type=DURATION, help="Exit after this long, such as 1h.")
@click.option("--max-memory", type=SIZE, help="Exit once a process uses this much, such as 512M.")
@click.option(
    "--heartbeat-file",
    type=click.Path(dir_okay=False, resolve_path=True),
    help="Keep touching this file, for `buslens alive`.",
)
@click.option("--burst", is_flag=True, help="Exit once nothing is due or running.")
@click.option("--reload", is_flag=True, help="Restart when a Python file in this folder changes.")
def worker(target: str, queues: tuple[str, ...], processes: int, reload: bool, **options: Any) -> None:
    """Run the messages of these queues, or of every queue that the bus routes to."""
    names = tuple(name for given in queues for name in given.replace(",", " ").split())
    if path := options["heartbeat_file"]:
        try:
            Path(path).touch()
        except OSError as error:
            raise ConfigurationError(
                f"The heartbeat file {path} cannot be written: {error.strerror}."
            ) from error
    supervisor = Supervisor(
        target,
        WorkerOptions(queues=names, **options),
        processes,
        lambda line: click.echo(one_line(line)),
        reloading=reload,
    )
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: supervisor.request_stop())
    finished = threading.Event()
    watcher = threading.Thread(target=_watch_code, args=(supervisor, finished))
    if reload:
        watcher.start()
    try:
        supervisor.run()
    finally:
        finished.set()


def _watch_code(supervisor: Supervisor, finished: threading.Event) -> None:
    from watchfiles import PythonFilter, watch

    for _ in watch(
        Path.cwd(), watch_filter=PythonFilter(), stop_event=finished, ignore_permission_denied=True
    ):
        supervisor.request_reload()
