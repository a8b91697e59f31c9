"""A podcast service on Buslens. `app.py` is the place to start reading."""

import os
from pathlib import Path

FOLDER_VARIABLE = "BUSLENS_DEMO_FOLDER"
STORE_VARIABLE = "BUSLENS_DEMO_BUS"


def data_folder() -> Path:
    """Never the default locations, which may be those of a real application."""
    return Path(os.environ.get(FOLDER_VARIABLE, ".buslens/demo")).absolute()


def store_url() -> str:
    return os.environ.get(STORE_VARIABLE) or str(data_folder() / "bus.db")
