"""The dashboard: an ASGI application with pages and a JSON API."""

from ..operations.attention.alerts import Alerts
from .app import Dashboard
from .auth import Viewer
from .switches import Switch
from .toolbar.asgi import Toolbar
from .toolbar.visits import Visit
from .toolbar.wsgi import WSGIToolbar
from .wsgi import WSGIMount

__all__ = ["Alerts", "Dashboard", "Switch", "Toolbar", "Viewer", "Visit", "WSGIMount", "WSGIToolbar"]
