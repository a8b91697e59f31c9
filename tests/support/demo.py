"""`buslens demo`, started as a visitor would start it."""

import re
import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from buslens.bus import Bus
from buslens.bus.workers.roster import live_workers
from support.waiting import wait_until

SWITCH = "speech-outage"
FAILING_TYPE = "TranscribeEpisode"
"""Its dead letters succeed when they are retried with the switch off. The first dead letter is one."""

RELEASE_SWITCH = "bad-release"
RELEASE_TYPE = "RenewSubscription"
"""Under a bad release, those with the currency JPY become dead letters."""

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

    @property
    def folder(self):
        (folder,) = self.temporary.iterdir()
        return folder

    def wait_for_release(self, release):
        """Until its two workers are the only live ones. Releases go 1.7.1, 1.8.0 (bad), 1.8.1, 1.9.0..."""
        with closing(Bus(str(self.folder / "bus.db"))) as bus:
            wait_until(lambda: [worker.release for worker in live_workers(bus.store)] == [release] * 2, 60)


def wait_for_link(process):
    """The URL and the token that a dashboard prints."""
    wait_until(lambda: _LINK.search(process.log.read_text()) or process.poll() is not None)
    printed = _LINK.search(process.log.read_text())
    assert printed, process.log.read_text()
    return printed.groups()


def start_demo(project, arguments=("--port", 0), env=None, on=(), off=()):
    switches = [f"--on={name}" for name in on] + [f"--off={name}" for name in off]
    temporary = project.folder / "temporary"
    temporary.mkdir(exist_ok=True)
    process = project.start("demo", *arguments, *switches, env={"TMPDIR": str(temporary), **(env or {})})
    url, token = wait_for_link(process)
    return Demo(f"{url}/?token={token}", url, token, process, temporary)
