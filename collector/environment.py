"""Environment variables, as people set them: blank is the same as absent."""

import os


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()
