"""Who reads the newsletter."""

from django.db import models


class Subscriber(models.Model):
    address = models.EmailField()
    welcomed = models.BooleanField(default=False)
