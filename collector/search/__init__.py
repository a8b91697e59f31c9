"""One search for pages, the API and the command line."""

from .errors import QueryError, QueryTooSlow

__all__ = ["QueryError", "QueryTooSlow"]
