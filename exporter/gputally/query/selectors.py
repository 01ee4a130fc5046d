"""Series selectors, with users' text kept as text."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from gputally.common.values import quoted

MAX_SELECTOR_LENGTH = 10_000
_GROUP_LENGTH, _MAX_GROUPS = 1500, 4

_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`"""
# Prometheus 3 takes any text as a label's name, if it is in quotes.
_MATCHER = re.compile(
    rf"""\s*((?a:[A-Za-z_][\w.]*)|{_STRING})\s*(=~|!~|!=|=)\s*({_STRING}|[\w.:/-]+)\s*(?:,|\Z)"""
)


class Matcher(NamedTuple):
    """One condition on a label. The value is in quotes, and so is a name that needs them."""

    name: str
    operator: str
    value: str

    def __str__(self) -> str:
        return "".join(self)


def parse_selector(text: str) -> str:
    """Label matchers, as they go between braces. The quotes that a shell ate are put back."""
    return ",".join(map(str, matchers(text)))


def matchers(text: str) -> Iterator[Matcher]:
    """Parse a selector. Raises ValueError for anything but a list of label matchers."""
    if len(text) > MAX_SELECTOR_LENGTH:
        raise ValueError(f"the selector is over the limit of {MAX_SELECTOR_LENGTH} characters, so shorten it")
    rest = text.strip()
    if rest.startswith("{") and rest.endswith("}"):
        rest = rest[1:-1].strip()
    while rest:
        found = _MATCHER.match(rest)
        if not found or found[1].strip("\"'`") in ("", "__name__") or not (found[1] + found[3]).isprintable():
            raise ValueError(
                f'{quoted(text)} is not a list of label matchers, so write it like cluster="prod"'
            )
        name, operator, value = found.groups()
        yield Matcher(_in_quotes(name) if "." in name else name, operator, _in_quotes(value))
        rest = rest[found.end() :].strip()


def series(name: str, *conditions: str) -> str:
    """The selector of one metric. Empty conditions are left out."""
    inside = ",".join(filter(None, conditions))
    return f"{name}{{{inside}}}" if inside else name


def string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def one_of(label: str, values: Iterable[str]) -> str:
    escaped = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in sorted(values))
    return f"{label}=~{string('|'.join(escaped))}"


def among(label: str, values: Collection[str]) -> list[str]:
    """Short conditions that together take these values. Where that needs too many, one that takes all."""
    groups = list(in_short_groups(sorted(values)))
    return [one_of(label, group) for group in groups] if len(groups) <= _MAX_GROUPS else [""]


def in_short_groups(texts: Iterable[str]) -> Iterator[list[str]]:
    """Groups that each fit in a query that a proxy takes by GET."""
    group: list[str] = []
    length = 0
    for text in texts:
        if group and length + len(text) > _GROUP_LENGTH:
            yield group
            group, length = [], 0
        group.append(text)
        length += len(text) + 1
    if group:
        yield group


def _in_quotes(text: str) -> str:
    return text if text[0] in "\"'`" else string(text)
