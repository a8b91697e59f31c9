"""Where remote collectors deliver. Their token opens nothing else, and no other opens this."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from ..bus.errors import ConfigurationError, StoreError
from ..collector import Collector
from ..collector.forwarding.receiving import LARGEST_BATCH, MalformedBatch, OversizedBatch
from .api import json_error
from .auth import GUESSABLE, AuthFunction, TokenAuth


class Ingest:
    def __init__(self, collector: Collector, token: str | None, auth: str | AuthFunction) -> None:
        token = (token or "").strip()
        if token and isinstance(auth, str) and token == auth.strip():
            raise ConfigurationError(
                "The ingest token must differ from the dashboard's own, since every host holds it."
            )
        self._collector = collector
        self._auth = TokenAuth(token, "The ingest token") if token else None
        if self._auth and self._auth.is_guessable:
            raise ConfigurationError(f"The ingest token {GUESSABLE}")

    async def answer(self, request: Request) -> Response:
        if self._auth is None:
            return json_error(403, "This dashboard takes no remote events. Give it an ingest token.")
        if not self._auth.is_bearer(request):
            return json_error(401, "The ingest token is missing or wrong.")
        try:
            await run_in_threadpool(self._collector.receive, await _body_of(request))
        except OversizedBatch as error:
            return json_error(413, str(error))
        except MalformedBatch as error:
            return json_error(422, str(error))
        except (StoreError, ClientDisconnect):
            return json_error(503, "The batch was not stored. Send it again.")
        return Response(status_code=204)


async def _body_of(request: Request) -> bytes:
    declared, body = request.headers.get("content-length", ""), bytearray()
    if declared.isdecimal() and int(declared) > LARGEST_BATCH:
        raise OversizedBatch
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_BATCH:
            raise OversizedBatch
    return bytes(body)
