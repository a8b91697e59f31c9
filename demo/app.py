"""The whole service. Workers load it as `buslens.demo.app:bus`."""

from . import (
    analytics,
    billing,
    callbacks,
    imports,
    notifications,
    payments,
    publishing,
    renewals,
    signups,
    social,
    transcripts,
)
from .wiring import bus

SCENES = (
    transcripts.scene,
    publishing.scene,
    notifications.scene,
    billing.scene,
    renewals.scene,
    payments.scene,
    signups.scene,
    imports.scene,
    social.scene,
    callbacks.scene,
    analytics.scene,
)

for scene in SCENES:
    bus.include(scene.registry)
