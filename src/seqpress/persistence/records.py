"""Dataclasses to JSON-like values and back, under names that no renaming in the code can change."""

import dataclasses
import types
from collections.abc import Callable
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")

_STORED_NAMES: dict[type, dict[str, str]] = {}  # from each attribute to its name in a file


def stored_as(names: str) -> Callable[[type[T]], type[T]]:
    """Give a dataclass's fields, in their order, these names in a model file."""

    def register(kind: Any) -> Any:
        attributes = [field.name for field in dataclasses.fields(kind)]
        _STORED_NAMES[kind] = dict(zip(attributes, names.split(), strict=True))
        return kind

    return register


def to_stored(value: Any) -> Any:
    if names := _STORED_NAMES.get(type(value)):
        return {name: to_stored(getattr(value, attribute)) for attribute, name in names.items()}
    if isinstance(value, dict):
        return {key: to_stored(item) for key, item in value.items()}
    if isinstance(value, list) and value and type(value[0]) in _STORED_NAMES:
        return [to_stored(item) for item in value]
    return value


def from_stored(kind: Any, stored: Any) -> Any:
    """`kind` is a registered dataclass, or an annotation such as list[X] or X | None."""
    origin = get_origin(kind)
    inner = get_args(kind)
    if origin is types.UnionType:
        return None if stored is None else from_stored(inner[0], stored)
    if origin is list and inner[0] in _STORED_NAMES:
        return [from_stored(inner[0], item) for item in stored]
    if origin is dict and inner[1] in _STORED_NAMES:
        return {key: from_stored(inner[1], item) for key, item in stored.items()}
    if names := _STORED_NAMES.get(kind):
        hints = get_type_hints(kind)
        return kind(**{key: from_stored(hints[key], stored[name]) for key, name in names.items()})
    return stored
