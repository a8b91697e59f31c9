"""Fields that the application marks as secret."""

import dataclasses
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints, is_typeddict

from msgspec import Struct

from .names import is_secret_name

ANY_KEY = "*"
ANY_DEPTH = "**"

Steps = tuple[str, ...]


class Secret:
    """Marks a field, as in `pin: Annotated[str, Secret]`. Only handlers get its value."""


def _marked_paths(cls: type) -> tuple[str, ...]:
    """The marked fields of a message class and of the classes within it, as dotted paths into its JSON."""
    try:
        return tuple(sorted({".".join(steps) or ANY_KEY for steps in _Search().paths(cls, {})}))
    except Exception:
        # Annotations that cannot be read may hold marks.
        return (ANY_KEY,)


marked_paths: Callable[[type], tuple[str, ...]] = lru_cache(maxsize=4096)(_marked_paths)


def is_compared_whole(cls: type) -> bool:
    """Whether `==` looks at every field of the class and of those within it.

    Then a message that equals its decoded copy holds only what its annotations name.
    """
    search = _Search()
    try:
        search.paths(cls, {})
    except Exception:
        return False
    return all(map(_compares_every_field, search.classes))


def _compares_every_field(cls: Any) -> bool:
    if dataclasses.is_dataclass(cls) and not all(field.compare for field in dataclasses.fields(cls)):
        return False
    if not all(each.eq and not each.eq_key for each in getattr(cls, "__attrs_attrs__", ())):
        return False
    # A generated or built-in method has no source file.
    code = getattr(cls.__eq__, "__code__", None)
    return code is None or code.co_filename.startswith("<") or code.co_qualname == "BaseModel.__eq__"


class Field(NamedTuple):
    name: str
    keys: set[str]
    hint: Any
    marked: bool


class _Search:
    def __init__(self) -> None:
        self.classes: set[type] = set()
        """Those with fields that it has come to."""
        self._open: set[type] = set()
        self._recursive: set[type] = set()
        self._open_aliases: set[Any] = set()

    def paths(self, hint: Any, bound: Mapping[Any, list[Steps]]) -> list[Steps]:
        """`bound` has the paths within each type variable of the class that `hint` is written in."""
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin is Annotated:
            return [()] if any(map(_is_mark, arguments[1:])) else self.paths(arguments[0], bound)
        if isinstance(hint, TypeVar):
            return bound.get(hint, [])
        if hasattr(hint, "__supertype__"):
            return self.paths(hint.__supertype__, bound)
        within = [self.paths(argument, bound) for argument in arguments]
        variables = getattr(origin, "__parameters__", ())
        given = dict(zip(variables, within, strict=False)) if isinstance(variables, tuple) else {}
        if type(origin).__name__ == "TypeAliasType":
            return self._of_alias(origin, given)
        if isinstance(origin, type):
            if _is_mark(origin) or hasattr(origin, "get_secret_value"):
                return [()]
            if fields := list(fields_of(origin)):
                return self._of_class(origin, fields, given)
            if issubclass(origin, Mapping) and len(within) == 2:
                return [()] if within[0] else [(ANY_KEY, *steps) for steps in within[1]]
        return [steps for paths in within for steps in paths]

    def _of_alias(self, alias: Any, bound: Mapping[Any, list[Steps]]) -> list[Steps]:
        if alias in self._open_aliases:
            return []
        self._open_aliases.add(alias)
        found = self.paths(alias.__value__, bound)
        self._open_aliases.remove(alias)
        return found

    def _of_class(self, cls: type, fields: list[Field], bound: Mapping[Any, list[Steps]]) -> list[Steps]:
        if cls in self._open:
            self._recursive.add(cls)
            return []
        self._open.add(cls)
        self.classes.add(cls)
        found = [
            (step_to(key), *steps)
            for field in fields
            for steps in ([()] if field.marked else self.paths(field.hint, bound))
            for key in field.keys
        ]
        self._open.remove(cls)
        if issubclass(cls, tuple) or (issubclass(cls, Struct) and cls.__struct_config__.array_like):
            # Encoded as an array, it has no names to go by.
            named = any(is_secret_name(key) for field in fields for key in field.keys)
            return [()] if found or named else []
        return [(ANY_DEPTH, *steps) for steps in found] if cls in self._recursive else found


def step_to(key: str) -> str:
    return ANY_KEY if "." in key else key


def _is_mark(mark: object) -> bool:
    return mark is Secret or isinstance(mark, Secret)


def fields_of(cls: Any) -> Iterator[Field]:
    if hasattr(cls, "__pydantic_fields__"):
        for name, info in cls.__pydantic_fields__.items():
            keys = {name, info.alias or name, info.serialization_alias or name}
            marked = not info.repr or any(map(_is_mark, info.metadata))
            yield Field(name, keys, info.annotation, marked or _renamed_secret(name, keys))
    elif dataclasses.is_dataclass(cls):
        for field in dataclasses.fields(cls):
            yield Field(field.name, {field.name}, _hint(cls, field.name), not field.repr)
    elif hasattr(cls, "__attrs_attrs__"):
        for attribute in cls.__attrs_attrs__:
            name = attribute.name
            yield Field(name, {name}, _hint(cls, name) or attribute.type, not attribute.repr)
    elif issubclass(cls, Struct):
        for name, key in zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True):
            yield Field(name, {key}, _hint(cls, name), _renamed_secret(name, {key}))
    elif is_typeddict(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields")):
        for name in getattr(cls, "_fields", None) or cls.__annotations__:
            yield Field(name, {name}, _hint(cls, name), False)


def _renamed_secret(name: str, keys: set[str]) -> bool:
    return is_secret_name(name) and not all(map(is_secret_name, keys))


def _hint(cls: Any, name: str) -> Any:
    """One field at a time, so that a name imported only for type checkers does not hide the other marks."""
    for owner in cls.__mro__:
        written = getattr(owner, "__annotations__", {}).get(name)
        if written is None:
            continue
        module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
        holder = SimpleNamespace(__annotations__={name: written})
        try:
            return get_type_hints(holder, module, {**vars(owner), **module, cls.__name__: cls}, True)[name]
        except Exception:
            return Secret if "Secret" in str(written) else None
    return None
