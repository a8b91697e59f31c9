"""JSON whose numbers keep their exact digits, and in which `1`, `1.0` and `true` all differ."""

import json
from typing import Any, NoReturn

import msgspec

from ..inputs import InputError

encode = msgspec.json.Encoder().encode


def decode(text: str | bytes) -> Any:
    """Raises `InputError`, with the place of the fault."""
    try:
        data = json.loads(
            text, parse_int=_number, parse_float=_number, parse_constant=_refuse, object_pairs_hook=_object
        )
        encode(data)
    except json.JSONDecodeError as error:
        curly = error.doc[error.pos : error.pos + 1] in tuple("“”‘’'")
        fault = 'JSON needs straight double quotes (")' if curly else error.msg.removesuffix(" at")
        raise InputError(f"This is not JSON. Line {error.lineno}, column {error.colno}: {fault}.") from None
    except UnicodeError:
        raise InputError("This is not JSON: it holds something that is not Unicode text.") from None
    except RecursionError:
        raise InputError("This JSON is nested too deeply to read.") from None
    return data


def pretty(data: Any) -> str:
    return msgspec.json.format(encode(data), indent=2).decode()


def _number(digits: str) -> msgspec.Raw:
    return msgspec.Raw(digits.encode())


def _refuse(constant: str) -> NoReturn:
    raise InputError(f"This is not JSON, which has no {constant}. Write a number or null.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise InputError(f"The field {name[:60]!r} appears twice in one object. Keep one of them.")
        fields[name] = value
    return fields
