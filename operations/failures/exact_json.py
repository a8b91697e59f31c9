"""JSON whose numbers keep their exact digits, and in which `1`, `1.0` and `true` all differ."""

import json
import re
from typing import Any, NoReturn

import msgspec

from ...bus.messages.nesting import TOO_DEEP, is_too_deep
from ..inputs import InputError

encode = msgspec.json.Encoder().encode

_SLIPS = {
    tuple("“”‘’'"): 'JSON needs straight double quotes (")',
    ("```",): "take away the ``` lines around it",
    ("//", "/*", "#"): "JSON has no comments",
    ("True", "False", "None"): "JSON spells them true, false and null",
}


def decode(text: str | bytes) -> Any:
    """Raises `InputError`, with the place of the fault."""
    try:
        data = json.loads(
            text, parse_int=_number, parse_float=_number, parse_constant=_refuse, object_pairs_hook=_object
        )
        if is_too_deep(encode(data)):
            raise RecursionError
    except json.JSONDecodeError as error:
        place = f"Line {error.lineno}, column {error.colno}"
        raise InputError(f"This is not JSON. {place}: {_fault(error)}.") from None
    except UnicodeError:
        raise InputError("This is not JSON: it holds something that is not Unicode text.") from None
    except RecursionError:
        raise InputError(f"This JSON {TOO_DEEP}.") from None
    return data


def pretty(data: Any) -> str:
    return msgspec.json.format(encode(data), indent=2).decode()


def _fault(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not rest:
        return "it is empty"
    if re.match(r",\s*[\]}]", before[-1:] + rest) or re.match(r",\s*[\]}]", rest):
        return "JSON allows no comma after the last item"
    if re.fullmatch(r"\d,\d", before[-2:] + rest[:1]):
        return "a number takes a decimal point, and no commas"
    if not rest[:1].isascii() and not rest[0].isprintable():
        return f"there is an invisible character, U+{ord(rest[0]):04X}. Delete it"
    slips = (fault for starts, fault in _SLIPS.items() if rest.startswith(starts))
    return next(slips, error.msg.removesuffix(" at"))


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
