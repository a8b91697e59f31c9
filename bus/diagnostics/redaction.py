"""Hides secrets in the payloads, stamps and text that are shown. Handlers always get the real values."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import msgspec

from ..messages.headers import EncodedStamp
from .held_marks import marks_of
from .marks import ANY_DEPTH, ANY_KEY, Steps
from .names import is_secret_field
from .patterns import Span, may_hold_secret, secret_spans
from .plain import plain_json, storable
from .recurrence import KnownValues

if TYPE_CHECKING:
    from ..messages.envelope import Envelope

MASK = "[redacted]"

# How far past a cut to look, so that a secret which straddles it is still recognised.
_LOOK_AHEAD = 2048
_NAME_KEYS = ("name", "Name", "key", "Key")
_VALUE_KEYS = ("value", "Value")

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class Redactor:
    """Hides what looks secret in text, and any of the secret values it was given."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values = values
        self._known: KnownValues | None = None

    @classmethod
    def of(cls, envelope: "Envelope | None") -> "Redactor":
        """Knows the secrets of this message and its stamps. They are gathered on first use."""
        return cls(() if envelope is None else _secrets_of(envelope))

    @property
    def known(self) -> KnownValues:
        if self._known is None:
            self._known = KnownValues(set(self._values))
        return self._known

    def text(self, text: str, limit: int | None = None, *, code: bool = False) -> str:
        """The text without its secrets, cut after `limit` characters. `code` says that it is source code."""
        seen = text if limit is None else text[: limit + _LOOK_AHEAD]
        if spans := secret_spans(seen, code=code):
            spans += KnownValues({seen[start:end] for start, end in spans}).spans(seen)
        if self.known:
            spans += self.known.spans(seen)
        if limit is None or len(text) <= limit:
            return storable(_masked(text, spans))
        shown = _masked(text[:limit], [span for span in spans if span[0] < limit])
        return storable(f"{shown}… ({len(text) - limit:,} more characters)")

    def data(self, data: Any) -> Any:
        """A copy of decoded JSON, with `text` applied throughout."""
        if isinstance(data, str):
            return data if data == MASK else self.text(data)
        if isinstance(data, dict):
            return {self._key(key): self.data(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.data(item) for item in data]
        if type(data) is int and abs(data) > 99_999 and self.text(str(data)) == MASK:
            return MASK
        return data

    def _key(self, key: str) -> str:
        # The password "password" must not hide the name of its own field.
        return key if key.isidentifier() and len(key) < 16 else self.text(key)


def redact_payload(body: bytes, marked: tuple[str, ...] = ()) -> bytes:
    """A JSON body with its secrets masked. A body that is not JSON is treated, and returned, as text."""
    if not marked and not may_hold_secret(body.decode("latin-1")):
        return body
    try:
        search = _FieldSearch()
        data = search.masked(_decode(body), _steps(marked))
        return _encode(Redactor(search.values).data(data) if search.found else data)
    except (ValueError, RecursionError):
        # Without the structure, a marked field could be anywhere.
        return _encode(MASK) if marked else Redactor().text(body.decode(errors="replace")).encode()


def redact_stamps(
    stamps: tuple[EncodedStamp, ...], redactor: Redactor | None = None
) -> tuple[EncodedStamp, ...]:
    """With the message's `redactor`, the payload's secrets are hidden here too."""
    if not stamps:
        return stamps
    try:
        search = _FieldSearch()
        fields = [search.masked(_decode(plain_json(stamp.fields)), _steps(stamp.secrets)) for stamp in stamps]
        fields = (redactor or Redactor(search.values)).data(fields)
    except (ValueError, RecursionError):
        fields = [MASK] * len(stamps)
    return tuple(EncodedStamp(stamp.type, shown) for stamp, shown in zip(stamps, fields, strict=True))


def marks_for_own_codec(message: object) -> tuple[str, ...]:
    """Its body may show no names. Any mark at all has a body that is not JSON masked whole."""
    return marks_of(message) or ((f"{ANY_DEPTH}.secret",) if secrets_in(plain_json(message), ()) else ())


def _secrets_of(envelope: "Envelope") -> Iterator[str]:
    marked = envelope.headers.secrets + marks_of(envelope.message)
    # A codec's body may not be JSON, and a handler may have changed the message: neither is enough alone.
    for body in {envelope.body or b"", plain_json(envelope.message)}:
        yield from secrets_in(body, marked)
    for stamp in envelope.headers.stamps:
        yield from secrets_in(plain_json(stamp.fields), stamp.secrets)


def secrets_in(body: bytes, marked: tuple[str, ...]) -> set[str]:
    text = body.decode(errors="replace")
    search = _FieldSearch()
    if marked or may_hold_secret(text):
        try:
            search.masked(_decode(body), _steps(marked))
        except (ValueError, RecursionError):
            search.masked_text(text)
    return search.values


class _FieldSearch:
    """Masks the fields that are marked or named as secret, and notes their values."""

    def __init__(self) -> None:
        self.values: set[str] = set()
        self.found = 0

    def masked(self, data: Any, paths: tuple[Steps, ...]) -> Any:
        if () in paths and data is not None:
            return self._hide(data)
        if isinstance(data, str):
            return self._masked_string(data)
        if isinstance(data, dict):
            return self._masked_object(data, paths)
        if not isinstance(data, list):
            return data
        if len(data) == 2 and _is_label_of_secret(*data):
            return [data[0], self._hide(data[1])]
        return [
            self._hide(item) if _is_secret_option(before, item) else self.masked(item, paths)
            for before, item in pairwise([None, *data])
        ]

    def masked_text(self, text: str) -> str:
        """Only notes the values. `Redactor.data` masks them, along with those that recur."""
        for start, end in secret_spans(text):
            self._hide(text[start:end])
        return text

    def _masked_object(self, data: dict[str, Any], paths: tuple[Steps, ...]) -> dict[str, Any]:
        shown = {}
        for key, value in data.items():
            self.masked_text(key)
            labelled = key in _VALUE_KEYS and any(_is_label_of_secret(data.get(k), value) for k in _NAME_KEYS)
            if labelled or is_secret_field(key, value):
                shown[key] = self._hide(value)
            else:
                shown[key] = self.masked(value, paths and tuple(set(_below(paths, key))))
        return shown

    def _masked_string(self, text: str) -> str:
        if not may_hold_secret(text):
            return text
        if text.lstrip().startswith(("{", "[")):
            try:
                inner = _decode(text)
            except ValueError:
                return self.masked_text(text)
            before = self.found
            inner = self.masked(inner, ())
            return text if self.found == before else _encode(inner).decode()
        return self.masked_text(text)

    def _hide(self, data: Any) -> str:
        self.found += 1
        self.values.update(_leaves(data))
        return MASK


def _is_label_of_secret(label: object, value: object) -> bool:
    """As in the header pair `["Authorization", "Bearer ..."]`."""
    return isinstance(label, str) and len(label) <= 64 and " " not in label and is_secret_field(label, value)


def _is_secret_option(label: object, value: object) -> bool:
    """As in the command `["mysql", "--password", "..."]`."""
    return (
        isinstance(label, str)
        and label[:2] == "--"
        and "=" not in label
        and _is_label_of_secret(label, value)
    )


def _leaves(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _leaves(item)
    elif data is not None and data != MASK and not isinstance(data, bool):
        yield str(data)


@lru_cache(maxsize=1024)
def _steps(marked: tuple[str, ...]) -> tuple[Steps, ...]:
    return tuple(tuple(path.split(".")) for path in marked)


def _below(paths: Iterable[Steps], key: str) -> Iterator[Steps]:
    """What remains of each path after stepping into `key`."""
    for path in paths:
        if path[:1] == (ANY_DEPTH,):
            yield path
            yield from _below([path[1:]], key)
        elif path[:1] in ((key,), (ANY_KEY,)):
            yield path[1:]


def _masked(text: str, spans: list[Span]) -> str:
    if not spans:
        return text
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not parts:
            parts += text[position:start], MASK
        position = max(position, end)
    return "".join(parts) + text[position:]
