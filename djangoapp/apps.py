"""What happens when Django starts."""

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class BuslensConfig(AppConfig):
    name = "buslens.djangoapp"
    label = "buslens"

    def ready(self) -> None:
        autodiscover_modules("handlers")
