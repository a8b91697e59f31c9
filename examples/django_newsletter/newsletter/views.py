"""A subscriber and the message about them commit together, or not at all."""

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from buslens.djangoapp.default import bus

from .handlers import Subscribed
from .models import Subscriber


def subscribers(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        with transaction.atomic():
            subscriber = Subscriber.objects.create(address=request.POST["address"].strip())
            bus.dispatch(Subscribed(subscriber.pk))
        return redirect("/")
    return render(request, "subscribers.html", {"subscribers": Subscriber.objects.order_by("-pk")[:20]})
