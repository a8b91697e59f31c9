"""Workers: they claim stored messages, run them, and commit what came of it."""

from .options import WorkerOptions
from .worker import Worker

__all__ = ["Worker", "WorkerOptions"]
