"""Finding an application's bus from `module:attribute`."""

import importlib
import os
import sys
import traceback
from pathlib import Path

from .bus import Bus
from .errors import ConfigurationError


def load_bus(target: str) -> Bus:
    """Import `app:bus` from the working folder. `app`, `app.py:bus` and `shop/app.py:bus` work too."""
    path, _, attribute = (part.strip() for part in target.partition(":"))
    name = os.path.normpath(path).removesuffix(".py").replace(os.sep, ".")
    if not all(name.split(".")):
        raise ConfigurationError(
            f"{target!r} does not name a module under the working folder. Write it like shop.app:bus."
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise ConfigurationError(
                f"There is no module {error.name} in {Path.cwd()} or among the installed packages. "
                "Run this from the application's folder, and name the bus like app:bus."
            ) from None
        raise ConfigurationError(f"Importing {name} failed{_place_of(error)}: {_summary(error)}") from error

    found: object = module
    for step in (attribute or "bus").split("."):
        found = getattr(found, step, None)
    if isinstance(found, Bus):
        return found
    buses = [f"{name}:{key}" for key, value in vars(module).items() if isinstance(value, Bus)]
    fault = "does not exist" if found is None else f"is a {type(found).__name__}, not a Bus"
    cure = f"Did you mean {' or '.join(buses)}?" if buses else "That module has no Bus at its top level."
    raise ConfigurationError(f"{name}:{attribute or 'bus'} {fault}. {cure}")


def _summary(error: Exception) -> str:
    return str(error) if isinstance(error, ConfigurationError) else f"{type(error).__name__}: {error}"


def _place_of(error: Exception) -> str:
    """The innermost line that is neither Python's own nor Buslens's."""
    not_theirs = {*sys.stdlib_module_names, "buslens"}
    places = [
        f" at {os.path.relpath(frame.f_code.co_filename)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in not_theirs
    ]
    return places[-1] if places else ""
