"""The standard `OTEL_*` variables that say where spans go."""

import math
import ssl
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import urlsplit

from ...bus.errors import ConfigurationError
from ..environment import variable
from ..forwarding.posting import checked_url, prepare_tls
from ..trouble import logger

# Other languages write it in milliseconds, and a killed sender's lease lasts as long.
_LONGEST_TIMEOUT = 60.0


@dataclass(frozen=True, repr=False)
class Settings:
    endpoint: str
    grpc: bool
    headers: str
    gzip: bool
    timeout: float
    batch_size: int
    certificate: str | None
    client_certificate: str | None
    client_key: str | None
    tls: ssl.SSLContext


def read_settings() -> Settings | None:
    """None unless spans are to be exported."""
    exporters = (variable("OTEL_TRACES_EXPORTER") or "otlp").lower().replace(",", " ").split()
    if (
        not (endpoint := _option("ENDPOINT"))
        or variable("OTEL_SDK_DISABLED").lower() == "true"
        or "otlp" not in exporters
    ):
        return None
    grpc = _choice("PROTOCOL", "http/protobuf", "grpc") == "grpc"
    if grpc and not find_spec("grpc"):
        raise ConfigurationError("OTLP over gRPC needs its library: pip install 'buslens[grpc]'.")
    if grpc and "://" not in endpoint:
        endpoint = f"{'http' if _option('INSECURE').lower() == 'true' else 'https'}://{endpoint}"
    endpoint = checked_url(endpoint, "The OTLP endpoint")
    if not grpc and not variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        base = urlsplit(endpoint)
        endpoint = base._replace(path=base.path.rstrip("/") + "/v1/traces").geturl()
    # Zero asks for no limit.
    timeout = _number("OTEL_EXPORTER_OTLP_TIMEOUT", _option("TIMEOUT"), 10, least=0) or math.inf
    batch_size = "OTEL_BSP_MAX_EXPORT_BATCH_SIZE"
    certificate, client_certificate, client_key = (
        _option(name) or None for name in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")
    )
    return Settings(
        endpoint,
        grpc,
        _option("HEADERS"),
        _choice("COMPRESSION", "none", "gzip") == "gzip",
        min(timeout, _LONGEST_TIMEOUT),
        int(_number(batch_size, variable(batch_size), 1024, least=1)),
        certificate,
        client_certificate,
        client_key,
        _tls(endpoint, certificate, client_certificate, client_key),
    )


def _tls(endpoint: str, authority: str | None, certificate: str | None, key: str | None) -> ssl.SSLContext:
    try:
        tls = prepare_tls(endpoint, authority)
        if certificate:
            tls.load_cert_chain(certificate, key)
    except OSError as error:
        raise ConfigurationError(
            f"An OTLP certificate or key file cannot be used: {error.strerror}."
        ) from None
    return tls


def _option(name: str) -> str:
    return variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or variable(f"OTEL_EXPORTER_OTLP_{name}")


def _choice(name: str, *choices: str) -> str:
    if (given := _option(name).lower() or choices[0]) in choices:
        return given
    _ignore(f"OTEL_EXPORTER_OTLP_{name}", given, " or ".join(choices), choices[0])
    return choices[0]


def _number(name: str, text: str, default: float, *, least: int) -> float:
    with suppress(ValueError):
        if least <= (number := float(text or default)) < math.inf:
            return number
    _ignore(name, text, f"a number from {least} up", default)
    return default


def _ignore(name: str, given: str, wanted: str, default: object) -> None:
    """As the specification asks: a value meant for another language's SDK must not cost the spans."""
    logger.warning("%s must be %s, not %r. Using %s.", name, wanted, given, default)
