"""The flags that `report`, `bill`, `snapshot` and `history` share: the server, the period and the files."""

import os
from collections.abc import Callable
from pathlib import Path

import click

from gputally.cli.options import Command, ParsedValue, prometheus_option, together
from gputally.query.asked import NamedPeriod
from gputally.query.dates import parse_step
from gputally.query.selectors import parse_selector
from gputally.usage.sources import NAMES as SOURCE_NAMES


class PeriodFlags(NamedPeriod):
    prometheus: str | None
    timezone: str | None
    step: int | None


def period_options(step_help: str | None, *, monthly: bool = False) -> Callable[[Command], Command]:
    """The flags for the server and the period.

    With no `step_help` there is no --step. A `monthly` command takes last month by default.
    """
    of_day, of_month = ("", " [default: last]") if monthly else (" [default: yesterday]", "")
    options = [
        prometheus_option,
        click.option("--date", metavar="DAY", help=f"A day, such as 2026-11-03 or today.{of_day}"),
        click.option("--week", metavar="WEEK", help="Monday to Sunday, such as 2026-W48, this or last."),
        click.option("--month", metavar="MONTH", help=f"A month, such as 2026-11, this or last.{of_month}"),
        click.option("--year", metavar="YEAR", help="A year, such as 2026, this or last."),
        click.option("--start", metavar="TIME", help="ISO 8601, Unix seconds, a day, or such as '2h ago'."),
        click.option("--end", metavar="TIME", help="The first moment left out. [default: now]"),
        click.option(
            "--timezone", metavar="ZONE", help="Whose days count. [default: report.timezone, or UTC]"
        ),
    ]
    if step_help:
        options.append(click.option("--step", type=ParsedValue("duration", parse_step), help=step_help))
    return together(*options)


source_option = click.option(
    "--source",
    type=click.Choice(["auto", *SOURCE_NAMES], case_sensitive=False),
    help="Whose series to read. [default: auto, which merges them all]",
)
selector_option = click.option(
    "--selector",
    type=ParsedValue("matchers", parse_selector),
    help='Only series that match, as cluster="prod".',
)


def flag_settings(flags: PeriodFlags) -> dict[str, tuple[str, str]]:
    given = {
        "prometheus.url": ("--prometheus", flags["prometheus"]),
        "report.timezone": ("--timezone", flags["timezone"]),
    }
    return {key: (flag, value) for key, (flag, value) in given.items() if value is not None}


def output_option(endings: str, *, required: bool = False) -> Callable[[Command], Command]:
    return click.option(
        "-o",
        "--output",
        "outputs",
        type=click.Path(path_type=Path, readable=False),
        callback=lambda _context, _option, paths: [Path(os.path.expanduser(path)) for path in paths],
        multiple=True,
        required=required,
        metavar="FILE",
        help=f"A file to write: {endings}. May be repeated.",
    )
