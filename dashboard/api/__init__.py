"""The JSON API: a module for each subject, with its `routes`."""

from ..discovery import routes_in
from .endpoints import is_api, json_error

__all__ = ["is_api", "json_error", "routes"]

routes = routes_in(__name__)
