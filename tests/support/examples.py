"""The applications in `examples/`, each run from a copy."""

import shutil
import socket
import sys
from pathlib import Path

from support.waiting import wait_until

EXAMPLES = Path(__file__).parent.parent.parent / "examples"


def start_example(project, name, env=None):
    """Gives its URL."""
    leftovers = shutil.ignore_patterns(".buslens", "*.db*", "__pycache__")
    shutil.copytree(EXAMPLES, project.folder / "examples", ignore=leftovers)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = project.start("examples/run.py", name, "--port", port, program=sys.executable, env=env)

    def listens():
        assert process.poll() is None, process.log.read_text()
        with socket.socket() as attempt:
            return attempt.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens, 60)
    return f"http://127.0.0.1:{port}"
