"""The message bus."""

from .bus import Bus
from .chains.chain import Chain
from .diagnostics.marks import Secret
from .errors import (
    BrokerError,
    BuslensError,
    ConfigurationError,
    EncodingError,
    HandlerTimeout,
    LimitError,
    NoHandler,
    StoreError,
)
from .handling.context import Context
from .handling.instruments import Instrument, Step
from .handling.middleware import Middleware, Next
from .handling.retry import Retry, RetryAfter, Unrecoverable
from .limits.definitions import CircuitBreaker, ConcurrencyLimit, Deduplicate, RateLimit
from .messages.codec import Codec
from .messages.envelope import Envelope
from .messages.headers import ChainFailure
from .routing.registry import Registry
from .routing.transports import SyncTransport

__all__ = [
    "BrokerError",
    "Bus",
    "BuslensError",
    "Chain",
    "ChainFailure",
    "CircuitBreaker",
    "Codec",
    "ConcurrencyLimit",
    "ConfigurationError",
    "Context",
    "Deduplicate",
    "EncodingError",
    "Envelope",
    "HandlerTimeout",
    "Instrument",
    "LimitError",
    "Middleware",
    "Next",
    "NoHandler",
    "RateLimit",
    "Registry",
    "Retry",
    "RetryAfter",
    "Secret",
    "Step",
    "StoreError",
    "SyncTransport",
    "Unrecoverable",
]
