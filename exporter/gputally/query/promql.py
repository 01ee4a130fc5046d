"""Writing PromQL, with users' text kept as text."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gputally.query.selectors import string
from gputally.values import format_duration

_LINE_WIDTH = 120

# Several names are read one by one: a function drops the name, and then refuses two series that are alike.
Name = str | tuple[str, ...]

_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`[^`]*`"""
_JOINT = re.compile(
    r" (?:or|and|unless|[-+*/]|[<>]=?|==)(?: bool)?(?: (?:on|ignoring) \(_*\))?(?: group_\w+ \(_*\))? "
)


class Relabel(NamedTuple):
    """Set `target` where all of `source` matches the pattern. `$1` in the value is its first group."""

    target: str
    value: str
    source: str = ""
    pattern: str = ""

    @classmethod
    def copy(cls, target: str, source: str) -> "Relabel":
        return cls(target, "$1", source, "(.+)")


def relabel(query: str, *steps: Relabel) -> str:
    for step in steps:
        query = f"label_replace({query}, {', '.join(map(string, step))})"
    return query


def relabelled(labels: dict[str, str], steps: Iterable[Relabel]) -> dict[str, str]:
    """The same on our side, where it is done once for a series and not at each of its points."""
    labels = dict(labels)
    for step in steps:
        if found := re.fullmatch(step.pattern, labels.get(step.source, ""), re.DOTALL):
            labels[step.target] = step.value.replace("$1", found[1]) if "$1" in step.value else step.value
    return labels


def compact(query: str) -> str:
    """The same with fewer spaces: VictoriaMetrics refuses a query of over 16 KiB."""
    return re.sub(rf"({_STRING})|(?<=[,)]) | (?=\()", lambda found: found[1] or "", query)


def first_of(*alternatives: str) -> str:
    """Each alternative fills in the series that those before it lack. Empty ones are left out."""
    given = [_operand(one) for one in alternatives if one]
    return f"({' or '.join(given)})" if len(given) > 1 else "".join(given)


def unless(query: str, on: str, *others: str) -> str:
    """The series that share these labels with none of the others.

    Use it in place of `or on`, with which VictoriaMetrics gives one series' values to another.
    """
    if not query or not (found := first_of(*others)):
        return query
    return f"({_operand(query)} unless on ({on}) {found})"


def _operand(query: str) -> str:
    return f"({query})" if _outer_joint(query) else query


@dataclass(frozen=True)
class Scope:
    """Which series an expression reads, and how far back it looks."""

    selector: str = ""
    window: float = 180.0  # holds two scrapes a minute apart, even when one is late
    offset: float = 0.0
    probe: "Callable[[Callable[[Scope], str]], bool] | None" = None
    indexed: Sequence[dict[str, str]] = ()  # for a report, the labels of its source's series on that day

    def finds(self, query: "Callable[[Scope], str]") -> bool:
        """Whether a query may have any result. A report asks the server, and so skips empty branches."""
        return self.probe(query) if self.probe else True

    def has(self, name: Name, *matchers: str) -> bool:
        return self.finds(lambda scope: scope.over("count", name, *matchers))

    @property
    def earlier(self) -> "Scope":
        return replace(self, offset=self.offset + self.window)

    def series(self, name: str, *matchers: str) -> str:
        """`name` may be a regular expression."""
        plain = re.fullmatch(r"\w+", name)
        inside = ",".join(
            filter(None, ("" if plain else f"__name__=~{string(name)}", *matchers, self.selector))
        )
        return (name if plain else "") + (f"{{{inside}}}" if inside else "")

    def over(self, function: str, name: Name, *matchers: str) -> str:
        """`over("max", name)` is the largest sample in the window."""
        names = (name,) if isinstance(name, str) else name
        return first_of(*(f"{function}_over_time({self._range(one, *matchers)})" for one in names))

    def rate(self, name: str, *matchers: str) -> str:
        return f"rate({self._range(name, *matchers)})"

    def timestamp(self, name: str, *matchers: str) -> str:
        return f"timestamp({self.series(name, *matchers)}{self._shift})"

    def _range(self, name: str, *matchers: str) -> str:
        return f"{self.series(name, *matchers)}[{format_duration(self.window)}]{self._shift}"

    @property
    def _shift(self) -> str:
        return f" offset {format_duration(self.offset)}" if self.offset else ""


def laid_out(query: str, indent: str = "") -> str:
    """The same expression, broken over lines for people to read."""
    query = query.strip()
    if len(indent + query) <= _LINE_WIDTH:
        return indent + query
    if joint := _outer_joint(query):
        before, after = laid_out(query[: joint.start()], indent), laid_out(query[joint.end() :], indent)
        return f"{before}\n{indent}{query[joint.start() + 1 : joint.end()]}{after.lstrip()}"
    level = _outer_level(query)
    if comma := re.search(", ", level):
        return f"{laid_out(query[: comma.start()], indent)},\n{indent}{query[comma.end() :]}"
    if not level.endswith(")"):
        return indent + query
    opening = level.rindex("(") + 1
    inside = query[opening:-1]
    if inside.startswith(("(", "label_")) and not _outer_joint(inside):  # a chain would run off the page
        return f"{indent}{query[:opening]}{laid_out(inside, indent).lstrip()})"
    return f"{indent}{query[:opening]}\n{laid_out(inside, indent + '  ')})"


def _outer_joint(query: str) -> re.Match[str] | None:
    return _JOINT.search(_outer_level(query))


def _outer_level(query: str) -> str:
    """The query with its strings and nested parts blanked out."""
    level, depth = [], 0
    for letter in re.sub(_STRING, lambda found: "_" * len(found[0]), query):
        depth -= letter in ")}"
        level.append("_" if depth else letter)
        depth += letter in "({"
    return "".join(level)
