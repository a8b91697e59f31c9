"""Names for classes and functions that are the same in every process."""

import sys
from functools import cache
from pathlib import Path
from typing import Any


def stable_name(named: Any) -> str:
    """`module.QualifiedName`, with the module's importable name even when it runs as a script."""
    module = named.__module__
    return f"{_script_module() if module in ('__main__', '__mp_main__') else module}.{named.__qualname__}"


@cache
def _script_module() -> str:
    main = sys.modules["__main__"]
    if main.__spec__ is not None:
        return main.__spec__.name
    if not hasattr(main, "__file__"):
        return "__main__"
    script = Path(str(main.__file__)).resolve()
    parts = [script.stem]
    for folder in script.parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)
