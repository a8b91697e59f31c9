"""Runs the snippets of the pages that it is given, and the handlers that they declare.

It is a program, since Django's settings and the snippets' threads last as long as their process.
"""

import builtins
import contextlib
import dis
import logging
import os
import re
import sys
import tempfile
import threading
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType

import django
from django.conf import settings
from django.core.management import call_command

from buslens.bus import Chain, Unrecoverable, signals
from manual.pages import examples
from support.buses import drain

ASSUMED = Path(__file__).with_name("assumed.py")
BROKER = "amqp://user:password@host/"
SERVER_URL = r"(postgres[\w+]*|rediss?|amqps?)://"


@dataclass(frozen=True)
class Doomed: ...


def doom(message: Doomed):
    raise Unrecoverable("on purpose")


def run(example, faults):
    module = sys.modules["shop"] = ModuleType("shop")
    names = vars(module)
    exec(compile(ASSUMED.read_text(), ASSUMED, "exec"), names)
    assert not re.search(SERVER_URL, example.source.replace(BROKER, "")), "The test must start that server."
    source = (
        example.source.replace(BROKER, os.environ["BROKER_URL"])
        if BROKER in example.source
        else example.source
    )
    code = compile("\n" * example.line + source, example.page, "exec")

    def note_failure(bus, event):
        if event.envelope.message != Doomed():
            faults.append(event.error)

    with signals.handler_failure.connected_to(note_failure):
        exec(code, names)
        assert not (undefined := set(globals_read(code)) - {*names, *dir(builtins)}), undefined
        call_handlers(names, example.source)
    names["collector"].close()


def globals_read(code):
    """Also by functions that nothing has called."""
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from globals_read(constant)


def call_handlers(names, source):
    """Each message that the snippet mentions goes as a chain's `on_error`, which any handler can take."""
    bus = names["bus"]
    bus.include(names["handlers"])
    bus.handler(doom)
    bus.route(Doomed, queue="default")
    mentioned = [name for name in names["MESSAGES"].split() if name in source]
    for name in ["AnyMessage", *mentioned]:
        bus.dispatch(Chain(Doomed(), on_error=names[name]()))
    drain(bus)


def main(pages):
    settings.configure(
        DEBUG=True,
        INSTALLED_APPS=["django.contrib.contenttypes", "buslens.djangoapp"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": Path("django.db").resolve()}},
        BASE_DIR=Path.cwd(),
    )
    django.setup()
    call_command("migrate", verbosity=0)
    faults, failed = [], False
    logging.getLogger("buslens.messages").addFilter(lambda record: "Doomed" not in record.getMessage())
    # What a receiver or a worker's thread raises is never raised here.
    logging.getLogger("buslens.signals").addFilter(
        lambda record: faults.append(Exception(record.getMessage()))
    )
    threading.excepthook = lambda details: faults.append(details.exc_value)
    for example in examples(*pages):
        if example.file:
            continue
        with contextlib.chdir(tempfile.mkdtemp(dir=Path.cwd())):
            try:
                run(example, faults)
            except Exception as error:
                faults.append(error)
        print("FAILED" if faults else "ran", f"{example.page.name}:{example.line}", flush=True)
        while faults:
            traceback.print_exception(faults.pop())
            failed = True
    return failed


if __name__ == "__main__":
    sys.exit(main(map(Path, sys.argv[1:])))
