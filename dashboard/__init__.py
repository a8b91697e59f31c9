"""The dashboard: an ASGI application with pages and a JSON API."""

from .app import Dashboard
from .auth import Viewer
from .switches import Switch

__all__ = ["Dashboard", "Switch", "Viewer"]
