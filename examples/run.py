"""Starts an example's web server and a worker: `python examples/run.py fastapi`. Ctrl-C stops both."""

import argparse
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

BUSLENS = str(Path(sys.executable).with_name("buslens"))

# For each: its folder, then what prepares it, its worker and its server, as arguments of Python.
EXAMPLES = {
    "fastapi": (
        "fastapi_shop",
        ["models.py"],
        [BUSLENS, "worker", "messages:bus"],
        ["-m", "uvicorn", "app:app", "--port"],
    ),
    "django": (
        "django_newsletter",
        ["manage.py", "migrate"],
        ["manage.py", "buslens", "worker"],
        ["manage.py", "runserver", "--noreload"],
    ),
    "flask": (
        "flask_library",
        None,
        [BUSLENS, "worker", "messages:bus"],
        ["-m", "flask", "run", "--debug", "--no-reload", "--no-debugger", "--port"],
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", type=str.lower, choices=EXAMPLES)
    parser.add_argument("--port", type=int, default=8000)
    given = parser.parse_args()
    name, prepare, worker, server = EXAMPLES[given.name]
    folder = Path(__file__).parent / name
    if prepare:
        subprocess.run([sys.executable, *prepare], cwd=folder, check=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as running, suppress(KeyboardInterrupt):
        for command in (worker, [*server, str(given.port)]):
            process = running.enter_context(subprocess.Popen([sys.executable, *command], cwd=folder))
            running.callback(process.terminate)
        print(f"Open http://127.0.0.1:{given.port}/", flush=True)
        sys.exit(process.wait())


if __name__ == "__main__":
    main()
