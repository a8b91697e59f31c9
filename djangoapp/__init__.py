"""Buslens as a Django app: add "buslens.djangoapp" to INSTALLED_APPS."""
