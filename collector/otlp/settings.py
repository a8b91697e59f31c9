"""The standard `OTEL_*` variables that say where spans go."""

import os
import ssl
from dataclasses import dataclass
from importlib.util import find_spec

from ...bus.errors import ConfigurationError
from ..forwarding.posting import checked_url, prepare_tls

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
    exporters = (_variable("OTEL_TRACES_EXPORTER") or "otlp").lower().replace(",", " ").split()
    if (
        not (endpoint := _option("ENDPOINT"))
        or _variable("OTEL_SDK_DISABLED").lower() == "true"
        or "otlp" not in exporters
    ):
        return None
    grpc = _choice("PROTOCOL", "http/protobuf", "grpc") == "grpc"
    if grpc and not find_spec("grpc"):
        raise ConfigurationError("OTLP over gRPC needs its library: pip install 'buslens[grpc]'.")
    if grpc and "://" not in endpoint:
        endpoint = f"{'http' if _option('INSECURE').lower() == 'true' else 'https'}://{endpoint}"
    endpoint = checked_url(endpoint, "The OTLP endpoint")
    if not grpc and not _variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        endpoint = endpoint.rstrip("/") + "/v1/traces"
    certificate, client_certificate, client_key = (
        _option(name) or None for name in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")
    )
    return Settings(
        endpoint,
        grpc,
        _option("HEADERS"),
        _choice("COMPRESSION", "none", "gzip") == "gzip",
        min(_number("OTEL_EXPORTER_OTLP_TIMEOUT", _option("TIMEOUT"), 10), _LONGEST_TIMEOUT),
        int(_number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", _variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE"), 1024)),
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


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _option(name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _choice(name: str, *choices: str) -> str:
    if (given := _option(name).lower() or choices[0]) not in choices:
        raise ConfigurationError(f"OTEL_EXPORTER_OTLP_{name} must be {' or '.join(choices)}, not {given!r}.")
    return given


def _number(name: str, text: str, default: float) -> float:
    if text and not (text.replace(".", "", 1).isdecimal() and float(text) > 0):
        raise ConfigurationError(f"{name} must be a number above zero, not {text!r}.")
    return float(text or default)
