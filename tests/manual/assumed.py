"""The application that the manual's snippets take for granted. Each snippet gets a new copy of it."""

# ruff: noqa: F401, F403

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, make_dataclass
from typing import Any

import httpx2 as httpx
import pika
from celery import Celery
from django.conf import settings
from django.contrib.contenttypes.models import ContentType
from django.core.wsgi import get_wsgi_application
from django.db import transaction
from fastapi import FastAPI
from flask import Flask
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker

from buslens.bus import *
from buslens.bus import Bus, RateLimit, Registry
from buslens.collector import Collector
from buslens.dashboard import Toolbar


@dataclass(frozen=True)
class AnyMessage:
    user_id: Any = 1
    tenant: str = "acme"


MESSAGES = """
    Charge CloseBooks Download EpisodePublished FetchArtwork MarkFailed PaymentReceived ProcessPodcast Publish
    Register SendDigest SendInvoice SendWelcome ShipOrder Subtitle Transcode
"""
for name in MESSAGES.split():
    globals()[name] = make_dataclass(name, [], bases=(AnyMessage,), frozen=True)
    globals()[name].__module__ = __name__

handlers = Registry()


@handlers.handler
def handle_any(message: AnyMessage): ...


bus = Bus(default_queue="default")
bus.include(handlers)
bus.route(globals()["SendWelcome"], queue="mail")
collector = Collector()
collector.attach(bus)
podcast_api = RateLimit("podcast-api", 10, per=60)
current_tenant = ContextVar("tenant", default="acme")


class CardDeclined(Exception): ...


def needs_subtitles(message):
    return True


def call_the_api(message):
    return httpx.Response(200)


def save(message): ...


class Model(DeclarativeBase): ...


class Order(Model):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)

    def save(self):
        """As a Django model would."""
        self.pk = ContentType.objects.create(app_label="shop", model="order").pk


engine = create_engine("sqlite:///shop.db")
Model.metadata.create_all(engine)
sessions = sessionmaker(engine)
connection = sqlite3.connect("shop.db")
order, order_id = Order(id=1), 1

app, flask_app, application = FastAPI(), Flask("shop"), get_wsgi_application()
celery_app = Celery(broker="memory://")
DEBUG, flags = True, {}
token, webhook = os.environ["BUSLENS_TOKEN"], os.environ["BUSLENS_ALERT_WEBHOOK"]
if broker := os.environ.get("BROKER_URL"):
    channel = pika.BlockingConnection(pika.URLParameters(broker)).channel()
