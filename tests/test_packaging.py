"""What users install: a wheel, or a git URL. Both are made from the tracked files alone."""

import re
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import httpx2
import pytest

from support.demo import wait_for_link
from support.waiting import wait_until

CHECKOUT = Path(__file__).parent.parent
SHIPPED = ("bus", "cli", "collector", "dashboard", "demo", "djangoapp", "operations", "static", "templates")

APP = """
    import asyncio
    from dataclasses import dataclass
    from pathlib import Path

    import dashboard
    from buslens.bus import Bus, Retry, RetryAfter, Unrecoverable
    from buslens.collector import Collector

    @dataclass(frozen=True)
    class ProcessPodcast:
        podcast_id: int
        tenant: str

    bus = Bus("sqlite:///bus.db")
    collector = Collector("traces.db")
    collector.attach(bus)

    bus.route(
        ProcessPodcast, queue="media", timeout=300,
        retry=Retry(max_retries=3, delay=1.0, multiplier=2.0, max_delay=3600.0, jitter=0.1),
    )

    @bus.handler
    def process(message: ProcessPodcast) -> None:
        if message.tenant == "broken" and not Path("mended").exists():
            raise Unrecoverable("why")
        if message.tenant == "busy":
            raise RetryAfter(300)
        with open("handled", "a") as handled:
            print(message.podcast_id, dashboard.OWNER, file=handled)

    if __name__ == "__main__":
        envelope = bus.dispatch(ProcessPodcast(1, "broken"))
        asyncio.run(bus.dispatch_async(ProcessPodcast(2, "acme")))
        bus.dispatch_many([ProcessPodcast(3, "acme"), ProcessPodcast(4, "busy")])
        bus.dispatch(ProcessPodcast(5, "acme"), delay=300)
        collector.flush()
        print(envelope.id)
"""


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def tracked():
    return [name for name in run("git", "ls-files", cwd=CHECKOUT).splitlines() if (CHECKOUT / name).exists()]


@pytest.fixture(scope="module")
def repository(tracked, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in tracked:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, folder / name)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
        run(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository):
    # By way of the source archive, so that a file missing from either is noticed.
    run(sys.executable, "-m", "build", "--no-isolation", cwd=repository)
    (built,) = (repository / "dist").glob("*.whl")
    return built


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path_factory):
    """The `bin` folder of a new environment that has Buslens, and borrows this one's libraries."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    # The borrowed folder's own .pth files do not run, so the editable install stays out.
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    if request.param == "wheel":
        source = request.getfixturevalue("wheel")
    else:
        source = f"git+{request.getfixturevalue('repository').as_uri()}"
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile")
    run(folder / "bin/python", "-m", "pip", "install", *options, source, cwd=folder)
    return folder / "bin"


def test_the_wheel_has_every_source_and_asset_file_and_nothing_else(wheel, tracked):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {f"buslens/{name}" for name in tracked if name.partition("/")[0] in SHIPPED}


def test_an_application_works_beside_its_own_dashboard_package(installed, project):
    python, buslens, here = installed / "python", installed / "buslens", project.folder
    project.write(APP)
    (here / "dashboard").mkdir()
    project.write("OWNER = 'host'", "dashboard/__init__.py")
    imported = run(python, "-c", "import buslens.dashboard as d; print(d.__file__)", cwd=here)
    assert Path(imported).is_relative_to(installed.parent)

    broken = run(python, "app.py", cwd=here)
    run(buslens, "worker", "app:bus", "--burst", cwd=here)
    assert sorted(project.lines("handled")) == ["2 host", "3 host"]

    options = ("--bus", "sqlite:///bus.db", "--traces", "traces.db", "--port", 0)
    url, token = wait_for_link(project.start("dashboard", *options, program=buslens))
    headers = {"Authorization": f"Bearer {token}"}
    with httpx2.Client(base_url=url, headers=headers, trust_env=False) as client:

        def states():
            return [item["state"] for item in reversed(client.get("/api/messages").json()["items"])]

        assert states() == ["dead", "succeeded", "succeeded", "retrying", "delayed"]
        page = client.get(f"/messages/{broken}").raise_for_status().text
        assert "Unrecoverable" in page
        assets = re.findall(r'(?:href|src)="(/static/[^"]+)"', page)
        assert assets
        for asset in assets:
            client.get(asset).raise_for_status()

        (here / "mended").touch()
        client.post(f"/api/dead-letters/{broken}/retry").raise_for_status()
        run(buslens, "worker", "app:bus", "--burst", cwd=here)
        wait_until(lambda: states()[0] == "succeeded")
    assert project.lines("handled")[-1] == "1 host"
