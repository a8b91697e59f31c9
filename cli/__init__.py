"""The `buslens` command. A command's module is imported only when it is needed, so start-up stays quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from .escaping import one_line

# Each command's module and summary, by section. Listing them imports none of those modules.
_SECTIONS = {
    "Run": {
        "demo": ("demo", "Run a sample service, with its workers and the dashboard."),
        "worker": ("worker", "Run queued messages."),
        "dashboard": ("dashboard", "Serve the dashboard and the JSON API."),
    },
    "Look": {
        "messages": ("messages", "Search messages."),
        "show": ("show", "Show one message's timeline, log, errors and payload."),
        "tail": ("tail", "Follow messages as they change."),
        "chains": ("chains", "List chains."),
        "stats": ("stats", "Show queues, pauses and counts by state."),
        "limits": ("limits", "Show each limit's keys."),
    },
    "Operate": {
        "failed": ("failed", "List, retry, edit, remove and restore dead letters."),
        "replay": ("replay", "Run a stored message here, changing nothing stored."),
        "cancel": ("waiting", "Cancel waiting messages."),
        "hasten": ("waiting", "Run waiting messages now."),
        "pause": ("pausing", "Pause a queue, a message type or a key."),
        "resume": ("pausing", "Resume a queue, a message type or a key."),
        "workers": ("workers", "List workers, or stop one."),
        "schedules": ("schedules", "List schedules, or run or forget one."),
        "activity": ("activity", "Show who did what, or steer a bulk operation."),
    },
    "Check": {
        "routes": ("routes", "Show each message type's queue, handlers and limits."),
        "doctor": ("doctor", "Check the set-up, and what needs attention."),
        "alive": ("alive", "Probe a worker's heartbeat file."),
    },
}
_MODULES = {name: module for commands in _SECTIONS.values() for name, (module, _) in commands.items()}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f".{_MODULES[cmd_name]}", __name__), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in commands.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _usage_errors_on_one_line():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        # Importing it loads the whole bus, which `--help` and `--version` can do without.
        from ..bus.errors import BuslensError

        with _usage_errors_on_one_line():
            try:
                return super().invoke(ctx)
            except BuslensError as error:
                raise click.ClickException(one_line(str(error))) from error


@contextmanager
def _usage_errors_on_one_line() -> Iterator[None]:
    try:
        yield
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
