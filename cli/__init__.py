"""The `buslens` command. A command's module is imported only when it is needed, so start-up stays quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from ..bus.errors import BuslensError
from .escaping import one_line

# Each command, and the module that defines it.
COMMANDS = {
    "demo": "demo",
    "worker": "worker",
    "dashboard": "dashboard",
    "messages": "messages",
    "show": "show",
    "tail": "tail",
    "chains": "chains",
    "failed": "failed",
    "replay": "replay",
    "cancel": "waiting",
    "hasten": "waiting",
    "pause": "pausing",
    "resume": "pausing",
    "stats": "stats",
    "limits": "limits",
    "workers": "workers",
    "alive": "alive",
    "schedules": "schedules",
    "activity": "activity",
    "routes": "routes",
    "doctor": "doctor",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f".{COMMANDS[cmd_name]}", __name__), cmd_name)
        # Click wraps a summary that it is given, but cuts off one that it works out.
        command.short_help = command.get_short_help_str(limit=200)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _errors_on_one_line():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _errors_on_one_line():
            return super().invoke(ctx)


@contextmanager
def _errors_on_one_line() -> Iterator[None]:
    try:
        yield
    except BuslensError as error:
        raise click.ClickException(one_line(str(error))) from error
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        # Without its context, click prints the error alone instead of a block of usage text.
        raise click.UsageError(one_line(error.format_message())) from error


@click.group(
    cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="buslens", message="buslens %(version)s")
def main() -> None:
    """Buslens: a message bus that shows its work."""
