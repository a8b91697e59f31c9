"""The same application, with a collector attached."""

from buslens.collector import Collector

from .queueing import bus

collector = Collector()
collector.attach(bus)
