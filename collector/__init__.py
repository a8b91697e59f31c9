"""Records what a bus does in a SQLite file, and reads it back."""

from .collector import Collector
from .search import QueryError
from .traces import Traces

__all__ = ["Collector", "QueryError", "Traces"]
