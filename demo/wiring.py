"""The bus and its collector, which every process of the service shares."""

import logging

from ..bus import Bus
from ..collector import Collector
from . import data_folder, store_url

bus = Bus(store_url(), transports={"webhooks": "sync://?retry=true&failure_transport=true"})
collector = Collector(str(data_folder() / "traces.db"))
collector.attach(bus)

# Whatever a handler logs shows under its attempt in the dashboard.
logging.getLogger("podcasts").setLevel(logging.INFO)
