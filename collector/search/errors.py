"""What a search can refuse."""

from ...bus.errors import BuslensError


class QueryError(BuslensError, ValueError):
    """A query or cursor that cannot be read."""


class QueryTooSlow(QueryError):
    """A query that was stopped at its deadline."""
