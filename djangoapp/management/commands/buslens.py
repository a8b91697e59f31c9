"""`manage.py buslens ...`: the `buslens` command, with the project's bus and locations filled in."""

import os
import sys
from argparse import REMAINDER, ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from ....cli import main
from ... import default

_TAKE_THE_BUS = ("worker", "routes", "doctor", "replay")


class Command(BaseCommand):
    help = (
        "Run workers and the dashboard, and read or retry messages. With no arguments, it lists its commands."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("arguments", nargs=REMAINDER)

    def handle(self, *_: Any, arguments: list[str], **options: Any) -> None:
        arguments = _without_djangos_options(arguments)
        if arguments and arguments[0] in _TAKE_THE_BUS:
            arguments = [arguments[0], "buslens.djangoapp.loaded:bus", *arguments[1:]]
        # Workers are new processes, which must import what manage.py can.
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        os.environ["BUSLENS_BUS"], os.environ["BUSLENS_TRACES"] = (
            str(default.bus_options["url"]),
            str(default.collector_options["path"]),
        )
        main(arguments or ["--help"], "manage.py buslens")


def _without_djangos_options(arguments: list[str]) -> list[str]:
    """Django has acted on these already, wherever they stand."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--settings")
    parser.add_argument("--pythonpath")
    return parser.parse_known_args(arguments)[1]
