"""The HTML pages. Each page is a module with its `routes`; `navigation.py` lists those in the sidebar."""

from ..discovery import routes_in
from .rendering import error_page

__all__ = ["error_page", "routes"]

routes = routes_in(__name__)
