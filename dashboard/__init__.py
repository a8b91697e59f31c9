"""The dashboard: an ASGI application with pages and a JSON API."""

from ..operations.attention.alerts import Alerts
from .app import Dashboard
from .auth import Viewer
from .switches import Switch

__all__ = ["Alerts", "Dashboard", "Switch", "Viewer"]
