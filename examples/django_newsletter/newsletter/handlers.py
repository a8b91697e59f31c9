"""Found at start-up, as every app's `handlers` module is."""

from dataclasses import dataclass

from django.core.mail import send_mail

from buslens.bus import Unrecoverable
from buslens.djangoapp.default import bus

from .models import Subscriber


@dataclass(frozen=True)
class Subscribed:
    subscriber_id: int


@dataclass(frozen=True)
class SendWelcome:
    subscriber_id: int


@dataclass(frozen=True)
class CountReaders:
    pass


bus.route(Subscribed, SendWelcome, CountReaders, queue="mail")
bus.schedule("count-readers", CountReaders, cron="0 7 * * mon", tz="Europe/Berlin")


@bus.handler
def start_onboarding(message: Subscribed) -> None:
    bus.dispatch(SendWelcome(message.subscriber_id), after_current=True)


@bus.handler
def send_welcome(message: SendWelcome) -> None:
    subscriber = Subscriber.objects.get(pk=message.subscriber_id)
    if subscriber.address.lower().endswith(".invalid"):
        raise Unrecoverable(f"{subscriber.address} cannot receive mail")
    send_mail("Welcome", "The next issue is on its way.", "news@example.com", [subscriber.address])
    subscriber.welcomed = True
    subscriber.save()


@bus.handler
async def count_readers(message: CountReaders) -> None:
    print(f"{await Subscriber.objects.acount()} readers", flush=True)
