"""`buslens demo`, started as a visitor would start it."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.waiting import wait_until

SWITCH = "speech-outage"
FAILING_TYPE = "TranscribeEpisode"
"""Its dead letters succeed when they are retried with the switch off. The first dead letter is one."""

_LINK = re.compile(r"(http://\S+)/\?token=(\S+)\n")


@dataclass
class Demo:
    link: str
    url: str
    """Without a trailing slash."""
    token: str
    process: subprocess.Popen
    temporary: Path
    """Its data folder is made in here."""


def wait_for_link(process):
    """The URL and the token that a dashboard prints."""
    wait_until(lambda: _LINK.search(process.log.read_text()) or process.poll() is not None)
    printed = _LINK.search(process.log.read_text())
    assert printed, process.log.read_text()
    return printed.groups()


def start_demo(project, arguments=("--port", 0), env=None):
    temporary = project.folder / "temporary"
    temporary.mkdir(exist_ok=True)
    process = project.start("demo", *arguments, env={"TMPDIR": str(temporary), **(env or {})})
    url, token = wait_for_link(process)
    return Demo(f"{url}/?token={token}", url, token, process, temporary)
