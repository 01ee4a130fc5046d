"""Options and helpers that the commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from gputally.common.text import printable

Command = TypeVar("Command", bound=Callable[..., None])

config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The configuration. [default: ~/.config/gputally/config.yml, else /etc/gputally/config.yml]",
)
prometheus_option = click.option(
    "--prometheus", metavar="URL", help="The server to read. [default: prometheus.url]"
)


class ParsedValue(click.ParamType):  # type: ignore[type-arg]  # generic only in newer Click
    """The type of a flag that one of our parsers reads: `type=ParsedValue("duration", parse_duration)`."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Several options as one decorator. The help lists them in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)


def examples(*lines: str) -> str:
    """A command's epilog. Click leaves a paragraph after a \\b unwrapped."""
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)
