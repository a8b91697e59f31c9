"""The application, with the toolbar while DEBUG is on."""

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from buslens.dashboard import WSGIToolbar
from buslens.djangoapp.default import collector

application = WSGIToolbar(get_wsgi_application(), collector, enabled=settings.DEBUG)
