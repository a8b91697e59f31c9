"""Sends spans by either protocol, and halves a batch that is too large."""

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.util.re import parse_env_headers

from ...bus.diagnostics.redaction import Redactor
from ..forwarding.courier import Reply
from ..storage.exports import Exported
from ..trouble import logger
from .over_http import call_over_http
from .responses import Response, Verdict
from .settings import Settings
from .spans import RequestBuilder


class Sender:
    def __init__(self, settings: Settings, builder: RequestBuilder) -> None:
        headers = dict(parse_env_headers(settings.headers, liberal=True))
        if settings.grpc:
            from .over_grpc import call_over_grpc

            self._call = call_over_grpc(settings, headers)
        else:
            self._call = call_over_http(settings, headers)
        self._builder = builder
        self._last_warning = ""

    def send(self, exports: list[Exported]) -> Reply:
        try:
            request = self._builder.build(exports).SerializeToString()
        except ValueError as error:
            response = Response(Verdict.TOO_LARGE, f"A span cannot be encoded: {error}")
        else:
            response = self._call(request)
        spans = sum(each.span_count for each in exports)
        match response.verdict:
            case Verdict.TAKEN:
                return self._of_success(response.body, spans)
            case Verdict.TOO_LARGE if half := len(exports) // 2:
                return self._send_apart(exports[:half], exports[half:])
            case Verdict.REFUSED | Verdict.TOO_LARGE:
                return Reply(response.text, spans)
        return Reply(response.text, again=True, suspect=response.verdict is Verdict.FAULT, wait=response.wait)

    def _send_apart(self, front: list[Exported], back: list[Exported]) -> Reply:
        if (first := self.send(front)).again:
            return first._replace(unsent=first.unsent and [*first.unsent, *back])
        second = self.send(back)
        return second._replace(
            error=second.error or first.error,
            refused=first.refused + second.refused,
            unsent=(second.unsent or back) if second.again else (),
        )

    def _of_success(self, body: bytes, spans: int) -> Reply:
        try:
            partial = ExportTraceServiceResponse.FromString(body).partial_success
        except DecodeError:
            return Reply()
        if partial.rejected_spans > 0:
            return Reply(
                partial.error_message or "Some spans were rejected", min(partial.rejected_spans, spans)
            )
        if partial.error_message not in ("", self._last_warning):
            self._last_warning = partial.error_message
            logger.warning("The OTLP backend warns: %s", Redactor().text(partial.error_message, 300))
        return Reply()
