"""The HTML pages. Each page is a module with its `routes`; `navigation.py` lists those in the sidebar."""

from starlette.routing import Route

from . import dead_letters, home, message, messages, switching
from .rendering import error_page

__all__ = ["error_page", "routes"]

routes: list[Route] = [
    *home.routes,
    *messages.routes,
    *message.routes,
    *dead_letters.routes,
    *switching.routes,
]
