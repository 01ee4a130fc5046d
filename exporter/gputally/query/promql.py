"""Writing PromQL, with users' text kept as text."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from gputally.values import format_duration, quoted

MAX_SELECTOR_LENGTH = 10_000
_LINE_WIDTH = 100

_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`"""
_MATCHER = re.compile(rf"""\s*([A-Za-z_]\w*)\s*(=~|!~|!=|=)\s*({_STRING}|[\w.:/-]+)\s*(?:,|\Z)""")


def parse_selector(text: str) -> str:
    """Label matchers, as they go between braces. The quotes that a shell ate are put back."""
    if len(text) > MAX_SELECTOR_LENGTH:
        raise ValueError(f"the selector is over the limit of {MAX_SELECTOR_LENGTH} characters, so shorten it")
    rest = text.strip()
    if rest.startswith("{") and rest.endswith("}"):
        rest = rest[1:-1].strip()
    matchers = []
    while rest:
        found = _MATCHER.match(rest)
        if not found or not found[1].isascii() or found[1] == "__name__" or not found[3].isprintable():
            raise ValueError(
                f'{quoted(text)} is not a list of label matchers, so write it like cluster="prod"'
            )
        name, operator, value = found.groups()
        matchers.append(name + operator + (value if value[0] in "\"'`" else string(value)))
        rest = rest[found.end() :].strip()
    return ",".join(matchers)


def string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def one_of(label: str, values: Iterable[str]) -> str:
    escaped = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in sorted(values))
    return f"{label}=~{string('|'.join(escaped))}"


def relabel(query: str, target: str, value: str, source: str = "", pattern: str = "") -> str:
    """Set `target` where `source` matches the pattern, or everywhere."""
    return f"label_replace({query}, {', '.join(map(string, (target, value, source, pattern)))})"


def copy_label(query: str, target: str, *sources: str) -> str:
    """Set `target` to the last of `sources` that a series has."""
    for source in sources:
        query = relabel(query, target, "$1", source, "(.+)")
    return query


@dataclass(frozen=True)
class Scope:
    """Which series an expression reads, and how far back it looks."""

    selector: str = ""
    window: float = 180.0  # holds two scrapes a minute apart, even when one is late

    def series(self, name: str, *matchers: str) -> str:
        """`name` may be a regular expression."""
        plain = re.fullmatch(r"\w+", name)
        inside = ",".join(
            filter(None, ("" if plain else f"__name__=~{string(name)}", *matchers, self.selector))
        )
        return (name if plain else "") + (f"{{{inside}}}" if inside else "")

    def over(self, function: str, name: str, *matchers: str) -> str:
        """`over("max", name)` is the largest sample in the window."""
        return f"{function}_over_time({self._range(name, *matchers)})"

    def rate(self, name: str, *matchers: str) -> str:
        return f"rate({self._range(name, *matchers)})"

    def _range(self, name: str, *matchers: str) -> str:
        return f"{self.series(name, *matchers)}[{format_duration(self.window)}]"


def laid_out(query: str, indent: str = "") -> str:
    """The same expression, broken over lines for people to read."""
    query = query.strip()
    if len(indent + query) <= _LINE_WIDTH:
        return indent + query
    # With strings and nested parts blanked, what is left are this level's own operators.
    level, depth = "", 0
    for letter in re.sub(_STRING, lambda found: "_" * len(found[0]), query):
        depth -= letter in ")}"
        level += "_" if depth else letter
        depth += letter in "({"
    joints = (
        r" (?:or|and|unless|[-+*/]|[<>]=?|==)(?: bool)?(?: (?:on|ignoring) \(_*\))?(?: group_\w+ \(_*\))? "
    )
    if joint := re.search(joints, level):
        lines = laid_out(query[: joint.start()], indent), indent + query[joint.start() : joint.end()].strip()
        return "\n".join((*lines, laid_out(query[joint.end() :], indent)))
    if comma := re.search(", ", level):
        return f"{laid_out(query[: comma.start()], indent)},\n{laid_out(query[comma.end() :], indent)}"
    if not level.endswith(")"):
        return indent + query
    opening = level.rindex("(") + 1
    return f"{indent}{query[:opening]}\n{laid_out(query[opening:-1], indent + '  ')}\n{indent})"
