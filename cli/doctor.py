"""`buslens doctor`."""

import contextlib
import sys

import click
from msgspec.structs import replace
from rich.text import Text

from ..bus.loading import load_bus
from ..collector import Collector
from ..operations import Operations
from ..operations.attention.findings import Finding
from ..operations.attention.rules import attention
from ..operations.doctor import examine_brokers, examine_code, examine_server, examine_store
from ..operations.documents import to_json
from .opening import absent_files
from .options import json_option
from .output import text, write, write_json

_LOOKS = {"fault": ("✗ ", "red"), "warning": ("! ", "yellow")}


@click.command()
@click.argument("target", metavar="APP:BUS")
@click.option("--code-only", is_flag=True, help="Leave out queues, workers and failures, as before a deploy.")
@json_option
def doctor(target: str, code_only: bool, as_json: bool) -> None:
    """Check the set-up, that this code can read every stored message, and what needs attention.

    It exits with 1 when it finds a fault.
    """
    with contextlib.redirect_stdout(sys.stderr):
        bus = load_bus(target)
    collector = next((each for each in bus.observers if isinstance(each, Collector)), None) or Collector()
    absent = absent_files(bus.store, collector.location)
    findings = list(examine_code(bus))
    with contextlib.closing(bus), contextlib.closing(collector):
        findings += examine_server(bus)
        findings += examine_brokers(bus, with_backlogs=not code_only)
        if "store" in absent:
            cure = "It is made by the first dispatch or worker. If you expected one, check the bus's URL."
            findings.append(
                Finding(id="no-store", severity="warning", text=absent["store"].partition(". ")[0], cure=cure)
            )
        else:
            findings += examine_store(bus)
        if not code_only and "store" not in absent:
            operations = Operations(bus, collector, absent=absent)
            sources = operations.sources()
            findings += attention(sources, operations.stats()).findings
            if "traces" not in absent:
                findings += [
                    Finding(id="missing", severity="fault", text=each, cure="") for each in sources.missing
                ]
    findings = [replace(each, cure=each.cure.replace("app:bus", target)) for each in findings]
    findings.sort(key=lambda finding: finding.severity != "fault")
    if as_json:
        write_json(to_json({"items": findings}))
    else:
        write(*map(_described, findings) if findings else [text("✓ Nothing is wrong.", "green")])
    if any(finding.severity == "fault" for finding in findings):
        raise click.exceptions.Exit(1)


def _described(finding: Finding) -> Text:
    below = [text(f"\n  {each}", "dim") for each in (finding.detail, finding.cure) if each]
    return Text.assemble(_LOOKS[finding.severity], text(finding.text, "bold"), *below)
