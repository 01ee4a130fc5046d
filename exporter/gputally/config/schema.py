"""How a setting is declared.

A section is a frozen dataclass whose fields come from `setting`. A field's type says how its text is
read: `str`, `bool`, `int`, `float`, `Path`, a `Literal`, `Annotated[T, parser]`, another section, or a
tuple or dict of those. Parsers and `__post_init__` refuse a value by raising ValueError.
"""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, dataclass_transform

from gputally.common.values import format_duration, parse_duration, parse_integer, parse_url, quoted

T = TypeVar("T")


def setting(
    doc: str,
    *,
    default: Any = dataclasses.MISSING,
    factory: Callable[[], Any] | None = None,
    may_be_blank: bool = True,
) -> Any:
    """Declare a setting. `doc` is its line in the reference. With no default, the key is required.

    A key with no value takes its default, unless `may_be_blank` is false.
    """
    metadata = {"doc": doc, "may_be_blank": may_be_blank}
    if factory:
        return dataclasses.field(default_factory=factory, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(setting,))
def section(cls: type[T]) -> type[T]:
    """Make a class a section of the configuration."""
    # No repr: a section may hold a password.
    return dataclasses.dataclass(frozen=True, kw_only=True, repr=False)(cls)


def key_of(field: dataclasses.Field[Any]) -> str:
    """A field that is named after one of Python's keywords ends in an underscore, and its key does not."""
    return field.name.removesuffix("_")


def user_folder(variable: str, fallback: str) -> Path:
    return Path(os.environ.get(variable) or os.path.expanduser(fallback)) / "gputally"


def at_least(least: int) -> Callable[[str], int]:
    """A parser of whole numbers from `least` up."""

    def parse(text: str) -> int:
        if (count := parse_integer(text)) < least:
            raise ValueError(f"{count} is too small, so give {least} or more")
        return count

    return parse


def duration_between(shortest: float, longest: float) -> Callable[[str], float]:
    """A parser of durations within these seconds."""

    def parse(text: str) -> float:
        if not shortest <= (seconds := parse_duration(text)) <= longest:
            limits = f"{format_duration(shortest)} and {format_duration(longest)}"
            raise ValueError(f"{quoted(text)} is out of range, so give between {limits}")
        return seconds

    return parse


Duration = Annotated[float, parse_duration]
Url = Annotated[str, parse_url]
Count = Annotated[int, at_least(1)]
