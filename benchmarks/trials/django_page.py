"""One Django page with 50 rows, called through WSGI, with and without a toolbar."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any
from wsgiref.types import WSGIApplication
from wsgiref.util import setup_testing_defaults

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.template import Context, Template
from django.urls import path

from .measuring import title, verify

_PAGE = "<html><body><ul>{% for title in titles %}<li>{{ title }}</li>{% endfor %}</ul></body></html>"


def page(request: HttpRequest) -> HttpResponse:
    return HttpResponse(Template(_PAGE).render(Context({"titles": [title(n) for n in range(50)]})))


urlpatterns: list[Any] = [path("", page)]


def bare_application(apps: Sequence[str] = ()) -> WSGIApplication:
    settings.configure(
        DEBUG=True,
        SECRET_KEY="benchmark",
        ROOT_URLCONF=__name__,
        INSTALLED_APPS=["django.contrib.staticfiles", *apps],
        TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}],
        STATIC_URL="/static/",
        INTERNAL_IPS=["127.0.0.1"],
    )
    return get_wsgi_application()


def added_time(
    bare: WSGIApplication,
    wrapped: WSGIApplication,
    mark: bytes,
    count: int,
    settle: Callable[[], object] = bool,
) -> float:
    """Mean microseconds. They take turns, and `settle`, which ends background work, is counted."""

    def timed(application: WSGIApplication, has_bar: bool) -> float:
        start = time.perf_counter()
        for _ in range(count // 5):
            environ = {"REMOTE_ADDR": "127.0.0.1"}
            setup_testing_defaults(environ)
            body: Any = application(environ, lambda *_: len)  # type: ignore[arg-type]
            verify("A page with the bar", mark in b"".join(body), has_bar)
            body.close()
        settle()
        return 1e6 * (time.perf_counter() - start) / (count // 5)

    return statistics.median(timed(wrapped, True) - timed(bare, False) for _ in range(5))
