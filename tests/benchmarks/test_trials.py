"""The benchmarks keep working. Figures are not judged here, and the peers are not installed."""

import math
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def importable_benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((name, 200) for name in ("ingest", "recording-cost", "drain-recorded", "drain", "trace-size")),
        *((name, 2) for name in ("dispatch", "dispatch-many", "pickup")),
        *(
            (name, 100)
            for name in (
                "cancel",
                "toolbar",
                "export",
                "remote-ingest",
                "limit-rate",
                "limit-other-key",
                "limit-page",
                "chain-growth",
                "flow-growth",
            )
        ),
        ("pages", 1000),
        ("postgres-churn", 20),
        ("redis-drain-recorded", 200),
        ("rabbitmq-drain", 200),
        ("wide-dispatch-from-tasks", 100),
        ("wide-retry-all", 100),
    ],
)
def test_a_trial_passes_its_own_checks(name, count, tmp_path):
    from benchmarks.comparisons import COMPARISONS, WIDE
    from benchmarks.running import run_trial

    row = (COMPARISONS | WIDE)[name]
    assert math.isfinite(run_trial(sys.executable, row.trial, count, tmp_path, row.server))


def test_a_drain_that_skips_a_message_gives_no_figure(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    printed = project.python("""
        from benchmarks.trials import measuring, queueing

        for number in (0, 0, 2):
            queueing.send(number)
        try:
            print(measuring.drain_rate(queueing.WORKER, 3, lambda: True))
        except SystemExit as refusal:
            print(refusal)
    """)
    assert printed.startswith("The work was not done")


@pytest.mark.parametrize(
    ("name", "figures", "verdict"),
    [
        ("drain", [(200, 100)], "met"),
        ("drain", [(199, 100)], "missed"),
        ("pickup", [(4, 50)], "met"),
        ("pickup", [(6, 50)], "missed"),
        ("trace-size", [(1001,)], "missed"),
    ],
)
def test_a_result_is_held_against_its_target(name, figures, verdict):
    from benchmarks import report
    from benchmarks.comparisons import COMPARISONS

    assert report.result(COMPARISONS[name], figures).split()[-2] == verdict


def test_a_ratio_is_the_median_of_its_rounds_and_comes_with_their_spread():
    from benchmarks import report
    from benchmarks.comparisons import COMPARISONS

    line = report.result(COMPARISONS["drain"], [(300, 100), (100, 100), (500, 200)])
    assert [cell.strip() for cell in line.split("|")[4:6]] == ["2.5×", "1–3"]
