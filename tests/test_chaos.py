"""A short chaos run on each store, and proof that its checks can fail."""

import sys
from pathlib import Path

import pytest

from chaos.soak import Gauge, judge

ROOT = Path(__file__).parent.parent


def chaos(project, *arguments):
    env = (
        {"PYTHONPATH": str(ROOT), "TMPDIR": str(project.folder)}
        if arguments[0] == "sqlite"
        else {"PYTHONPATH": str(ROOT)}
    )
    process = project.start("-m", "chaos", *arguments, "--rate", 400, program=sys.executable, env=env)
    return process.wait(), process.log.read_text()


@pytest.mark.parametrize("store", ["sqlite", "postgres", "redis"])
def test_every_promise_holds_under_faults(project, request, store):
    if store != "sqlite":
        # Skips the test where that server is not installed.
        request.getfixturevalue(f"{store}_server")
    status, printed = chaos(project, store, "--messages", 4000)
    assert (status, printed.count("  held  ")) == (0, 7), printed


@pytest.mark.parametrize(
    ("how", "promise"), [("early", "nothing is lost"), ("never", "repeats are explained")]
)
def test_a_broken_acknowledgement_is_caught(project, how, promise):
    status, printed = chaos(project, "sqlite", "--messages", 1000, "--break", how)
    assert status == 1
    assert f"BROKEN  {promise}" in printed


def test_the_soak_tells_growth_from_warming_up_and_from_noise():
    shapes = {"warms up": lambda n: min(n, 70), "jumps": lambda n: n % 7 * 10, "creeps": lambda n: n / 50}
    samples = [{Gauge(name, 1): shape(n) for name, shape in shapes.items()} for n in range(240)]
    assert [is_flat for is_flat, _ in judge(samples)] == [True, True, False]
