"""The whole service. Workers load it as `buslens.demo.app:bus`."""

from . import analytics, billing, notifications, publishing, transcripts
from .wiring import bus

SCENES = (publishing.scene, transcripts.scene, notifications.scene, billing.scene, analytics.scene)

for scene in SCENES:
    bus.include(scene.registry)
