"""The project's one page."""

from django.urls import path
from newsletter import views

urlpatterns = [path("", views.subscribers)]
