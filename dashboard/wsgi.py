"""The dashboard inside a Flask or Django application."""

import os
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from a2wsgi import ASGIMiddleware
from starlette.types import ASGIApp

from .paths import clean_base_path


class WSGIMount:
    """Serves `dashboard` under `path`, and leaves every other request to `app`."""

    def __init__(self, app: WSGIApplication, path: str, dashboard: ASGIApp) -> None:
        self._app = app
        self._path = clean_base_path(path)
        self._dashboard: Any = dashboard
        self._bridges: dict[int, Any] = {}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = environ.get("PATH_INFO", "")
        if not f"{path}/".startswith(f"{self._path}/"):
            return self._app(environ, start_response)
        # A bridge has a thread, which would not survive a server's fork.
        bridge = self._bridges.get(pid := os.getpid()) or self._bridges.setdefault(
            pid, ASGIMiddleware(self._dashboard)
        )
        mounted = {
            "SCRIPT_NAME": environ.get("SCRIPT_NAME", "") + self._path,
            "PATH_INFO": path.removeprefix(self._path),
        }
        answer: Iterable[bytes] = bridge(environ | mounted, start_response)
        return answer
