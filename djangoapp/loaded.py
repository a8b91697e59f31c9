"""The bus with every app's handlers, for a process in which nothing else has set Django up."""

import django
from django.apps import apps

if not apps.ready:
    django.setup()

from .default import bus

__all__ = ["bus"]
