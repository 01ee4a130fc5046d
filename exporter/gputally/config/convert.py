"""Converts a parsed document's text into typed sections, by the types that their fields declare."""

import dataclasses
import os
import re
import types
from collections.abc import Callable
from dataclasses import MISSING
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from gputally.common.errors import UsageFailure
from gputally.common.values import nearest, parse_boolean, parse_integer, parse_number, quoted
from gputally.config.document import ConfigNode
from gputally.config.schema import key_of

T = TypeVar("T")

_PARSERS: dict[object, Callable[[str], object]] = {
    str: str.strip,
    bool: parse_boolean,
    int: parse_integer,
    float: parse_number,
}


def convert_section(node: ConfigNode, cls: type[T]) -> T:
    """Build the section `cls` from a node. Raises UsageFailure, which names the line and the key."""
    return cast(T, _section(node, cls, ""))


def without_none(kind: Any) -> Any:
    """`T`, given `T | None`."""
    if get_origin(kind) in (Union, types.UnionType):
        return next(arm for arm in get_args(kind) if arm is not type(None))
    return kind


def _convert(node: ConfigNode, kind: Any, key: str) -> Any:
    kind = without_none(kind)
    if dataclasses.is_dataclass(kind):
        return _section(node, kind, key)
    if get_origin(kind) is tuple:
        # A single item need not be in a list.
        items = node.value if isinstance(node.value, list) else [] if node.value is None else [node]
        return tuple(_convert(item, get_args(kind)[0], key) for item in items if item.value is not None)
    if get_origin(kind) is dict:
        key_kind, value_kind = get_args(kind)
        return {
            _scalar(dataclasses.replace(child, value=name), key_kind, key): _convert(
                child, value_kind, f"{key}.{name}"
            )
            for name, child in _mapping(node, key).items()
        }
    return _scalar(node, kind, key)


def _section(node: ConfigNode, cls: Any, key: str) -> Any:
    fields = {key_of(field): field for field in dataclasses.fields(cls)}
    required = [name for name, field in fields.items() if field.default is field.default_factory is MISSING]
    if isinstance(node.value, str) and len(required) == 1:
        node = dataclasses.replace(node, value={required[0]: node})  # `- /var/log/x` for `- path: /var/log/x`
    prefix = f"{key}." if key else ""
    given = {}
    for name, child in _mapping(node, key).items():
        if name not in fields:
            near = nearest(name.lower(), fields)
            way_out = f"did you mean {prefix}{near}?" if near else f"the known ones are {', '.join(fields)}."
            raise UsageFailure(
                f"{child.origin}: {quoted(prefix + _without_url(name))} is not a known key; {way_out}"
            )
        if child.value is not None or not fields[name].metadata["may_be_blank"]:
            given[fields[name].name] = _convert(child, fields[name].type, prefix + name)
    for name in required:
        if name not in given:
            raise UsageFailure(f"{node.origin}: {prefix}{name} is missing, so add it")
    try:
        return cls(**given)
    except ValueError as error:
        raise _refused(node, key, error) from None


def _mapping(node: ConfigNode, key: str) -> dict[str, ConfigNode]:
    if node.value is None:
        return {}
    if not isinstance(node.value, dict):
        raise _refused(node, key, "keys and values are expected here, so write lines of `key: value`")
    return node.value


def _scalar(node: ConfigNode, kind: Any, key: str) -> Any:
    text = node.value
    if text is None:
        hint = " (inside {braces} a decimal comma splits a number: write 2.50)" if key[-1].isdigit() else ""
        raise _refused(node, key, f"the value is missing{hint}, so add it or remove the key")
    if not isinstance(text, str):
        raise _refused(node, key, "one value is expected here, so remove the nesting or put it in quotes")
    try:
        text.encode()
        if "\0" in text:
            raise ValueError("the value holds a NUL character, so remove it")
        if get_origin(kind) is Annotated:
            return kind.__metadata__[0](text)
        if get_origin(kind) is Literal:
            return _choice(text, get_args(kind))
        return _path(text, node.folder) if kind is Path else _PARSERS[kind](text)
    except UnicodeEncodeError:
        raise _refused(node, key, "the value is not Unicode text, so type it again") from None
    except ValueError as error:
        raise _refused(node, key, error) from None


def _choice(text: str, choices: tuple[str, ...]) -> str:
    for choice in choices:
        if choice.lower() == text.strip().lower():
            return choice
    raise ValueError(f"{quoted(_without_url(text))} is not known, so choose from {', '.join(choices)}")


def _without_url(text: str) -> str:
    """A URL that has strayed from its key is still a secret."""
    return re.sub(r"://.*", "://...", text, flags=re.DOTALL)


def _path(text: str, folder: Path) -> Path:
    if not text.strip():
        raise ValueError("the path is empty, so name one or remove the key")
    return folder / os.path.expanduser(text.strip())


def _refused(node: ConfigNode, key: str, problem: object) -> UsageFailure:
    where = f"{node.origin} ({key})" if key and not node.origin.startswith("-") else node.origin
    return UsageFailure(f"{where}: {problem}")
