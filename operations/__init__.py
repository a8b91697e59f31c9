"""The views and actions that pages, the JSON API and commands share."""

from .inputs import InputError, NotFound
from .service import Operations

__all__ = ["InputError", "NotFound", "Operations"]
