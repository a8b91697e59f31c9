"""django-debug-toolbar on its defaults."""

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import include, path

from .django_page import added_time, bare_application, urlpatterns


def added(count: int) -> float:
    bare = bare_application(["debug_toolbar"])
    urlpatterns.append(path("__debug__/", include("debug_toolbar.urls")))
    settings.MIDDLEWARE = ["debug_toolbar.middleware.DebugToolbarMiddleware"]
    return added_time(bare, get_wsgi_application(), b"djDebug", count)
