"""Parses YAML into a tree of plain text values, each with its line number.

No value is typed here, so `no`, `1:30` and `010` reach each setting's own parser as they were written.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from gputally.common.errors import UsageFailure
from gputally.common.values import quoted

MAX_DEPTH = 20
MAX_VALUES = 50_000  # with aliases expanded

# YAML pasted from a web page has no-break spaces where its syntax needs plain ones: in the indentation, after
# a separator and before a comment. Those between the words of a value stay.
_SYNTAX_SPACES = re.compile(r"(?:^|(?<=[:,-]))[ \xa0]+|\xa0(?=#)", re.MULTILINE)


class InvalidYaml(UsageFailure):
    """A document cannot be parsed. `origin` has the file and line, for a caller that may quote no more."""

    def __init__(self, origin: str, problem: str) -> None:
        super().__init__(f"{origin}: {problem}")
        self.origin = origin


@dataclass(frozen=True, slots=True)
class ConfigNode:
    """A value, and where it came from."""

    value: "str | list[ConfigNode] | dict[str, ConfigNode] | None"
    origin: str  # "config.yml, line 3", a variable or a flag
    folder: Path  # what a relative path starts from


def parse_document(text: str, name: str, folder: Path, *, numbered: bool = True) -> ConfigNode:
    """Parse YAML. `name` is for messages, and relative paths start from `folder`. Raises InvalidYaml."""
    text = "\n".join(line.rstrip(" \t\xa0") for line in text.split("\n"))  # PyYAML refuses a trailing tab
    text = _SYNTAX_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
    builder = _Builder(name, folder, numbered)
    try:
        _refuse_deep_nesting(text, builder)
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _broken(error, text, builder) from None
    except yaml.reader.ReaderError as error:
        origin = builder.origin(text.count("\n", 0, error.position))
        raise InvalidYaml(origin, "there is a control character, so remove it") from None
    return ConfigNode(None, name, folder) if root is None else builder.build(root, 0)


class _Builder:
    def __init__(self, name: str, folder: Path, numbered: bool) -> None:
        self._name, self._folder, self._numbered = name, folder, numbered
        self._values = 0

    def origin(self, line: int) -> str:
        return f"{self._name}, line {line + 1}" if self._numbered else self._name

    def build(self, node: yaml.Node, depth: int, key: yaml.Node | None = None) -> ConfigNode:
        origin = self.origin((key or node).start_mark.line)
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise _too_large(origin)
        if not node.tag.startswith("tag:yaml.org,2002:"):
            raise InvalidYaml(origin, "a value that starts with ! is a YAML tag, so put it in quotes")
        if isinstance(node, yaml.MappingNode):
            return ConfigNode(self._mapping(node, depth), origin, self._folder)
        if isinstance(node, yaml.SequenceNode):
            return ConfigNode([self.build(item, depth + 1) for item in node.value], origin, self._folder)
        return ConfigNode(None if node.tag.endswith(":null") else node.value, origin, self._folder)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, ConfigNode]:
        merged: dict[str, ConfigNode] = {}
        own: dict[str, ConfigNode] = {}
        for key, value in node.value:
            child = self.build(value, depth + 1, key)
            if not isinstance(key, yaml.ScalarNode):
                raise InvalidYaml(child.origin, "a key must be plain text, so put it in quotes")
            if key.tag.endswith(":merge"):
                for part in child.value if isinstance(child.value, list) else [child]:
                    if not isinstance(part.value, dict):
                        raise InvalidYaml(child.origin, "<< merges keys, so point it at a section")
                    merged = part.value | merged
            elif (name := key.value.strip()) in own:
                raise InvalidYaml(child.origin, f"the key {quoted(name)} is repeated, so keep one")
            else:
                own[name] = child
        return merged | own


def _refuse_deep_nesting(text: str, builder: _Builder) -> None:
    """Check the limits on the flat stream of events, before the composer can recurse too deep."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, Loader=yaml.SafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or count > 2 * MAX_VALUES:
            raise _too_large(builder.origin(event.start_mark.line if event.start_mark else 0))


def _too_large(origin: str) -> InvalidYaml:
    return InvalidYaml(
        origin,
        f"this is past the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values, "
        "so look for runaway brackets or aliases",
    )


def _broken(error: yaml.MarkedYAMLError, text: str, builder: _Builder) -> InvalidYaml:
    """The error for invalid YAML. PyYAML's own message quotes the line, which may hold a secret."""
    mark = error.problem_mark or error.context_mark
    line = mark.line if mark else 0
    if "\t" in text.split("\n")[min(line, text.count("\n"))]:
        return InvalidYaml(builder.origin(line), "YAML does not allow a tab here, so use spaces")
    begun = error.context_mark
    where = f" in what starts on line {begun.line + 1}" if begun and begun.line != line else ""
    problem = "a value starts with *" if "alias" in f"{error.problem}{error.context}" else error.problem
    return InvalidYaml(
        builder.origin(line),
        f"this is not valid YAML ({problem}{where}), so check the indentation, brackets and quotes",
    )
