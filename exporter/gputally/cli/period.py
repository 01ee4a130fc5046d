"""The flags that `report`, `snapshot` and `history` share: which server, which period, which files."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypedDict, TypeVar

import click

from gputally.cli.dates import parse_day, parse_moment, parse_month, parse_step, parse_week, parse_year
from gputally.cli.options import ParsedValue
from gputally.common.errors import Failure, UsageFailure
from gputally.query.period import Period, date_at
from gputally.query.selectors import parse_selector
from gputally.usage.sources import NAMES as SOURCE_NAMES

DEFAULT_STEP = 900
MAX_PERIOD_DAYS = 3660
# The flags that name several whole days, each with the parser that gives the first and the last.
_SPANS = {"week": parse_week, "month": parse_month, "year": parse_year}
PERIOD_FLAGS = ("date", *_SPANS, "start", "end")

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., None])


class PeriodFlags(TypedDict):
    prometheus: str | None
    timezone: str | None
    step: int | None
    date: str | None
    week: str | None
    month: str | None
    year: str | None
    start: str | None
    end: str | None


class Asked(NamedTuple):
    """The period that a command was asked for."""

    period: Period  # it ends no later than now
    planned: Period  # all of it, with any part that is still to come
    by_default: bool = False
    notes: tuple[str, ...] = ()  # for the person who runs the command, not for the file's readers

    @property
    def unfinished(self) -> bool:
        return self.planned.end > self.period.end

    @property
    def warnings(self) -> list[str]:
        if not self.unfinished:
            return []
        return [
            f"The period has not ended: these figures stop at {self.period.local(self.period.end):%F %R}."
        ]

    def with_hint(self, no_data: Failure) -> Failure:
        """Add advice for an installation's first day, on which the default period, yesterday, is empty."""
        if not self.by_default:
            return no_data
        hint = "if collecting began today, try --date today"
        if no_data.fix:
            return Failure(no_data.cause, f"{no_data.fix}; {hint}")
        return Failure(f"{no_data.cause.removesuffix('.')}; {hint}")


def period_options(step_help: str | None, *, monthly: bool = False) -> Callable[[Command], Command]:
    """With no `step_help` there is no --step. A `monthly` command takes last month by default."""
    of_day, of_month = ("", " [default: last]") if monthly else (" [default: yesterday]", "")
    options = [
        click.option("--prometheus", metavar="URL", help="The server to read. [default: prometheus.url]"),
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

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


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


team_option = click.option("--team", metavar="NAME", help="Only this team, with nothing of anyone else.")
owner_option = click.option("--owner", metavar="NAME", help="Only this owner, with nothing of anyone else.")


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


def ask(flags: PeriodFlags, timezone: str, now: float) -> Asked:
    """Turn the flags into a period. Raises UsageFailure."""
    date, start, end = flags["date"], flags["start"], flags["end"]
    spans = [name for name in _SPANS if flags.get(name) is not None]
    ways = [way for way in (date, *spans, end if start is None else start) if way is not None]
    if len(ways) > 1:
        raise UsageFailure(
            "The period is named twice", "give only one of --date, --week, --month, --year and --start/--end"
        )
    today = date_at(now, timezone)
    if start is not None:
        first = read("--start", parse_moment, start, timezone, now)
        after = read("--end", parse_moment, "now" if end is None else end, timezone, now)
        return asked_between(first, after, timezone, now)
    if end is not None:
        raise UsageFailure("The period has an end and no start", "add --start")
    if spans:
        first_day, last_day = read(f"--{spans[0]}", _SPANS[spans[0]], flags.get(spans[0]), today)
    else:
        first_day = last_day = read("--date", parse_day, "yesterday" if date is None else date, today)
    days = Period.of_days(first_day, last_day, timezone)
    return asked_between(days.start, days.end, timezone, now)._replace(by_default=not ways)


def asked_between(
    start: float, end: float, timezone: str, now: float, names: tuple[str, str] = ("--start", "--end")
) -> Asked:
    """Check a period, and cut it off at the present.

    `names` are the flags or variables that gave its ends.
    """
    present = math.floor(now)
    period = Period(start, min(end, present), timezone)
    opening = f"The period starts at {period.local(start):%F %T} {timezone}"
    if start >= present:
        raise UsageFailure(f"{opening}, which has not passed yet", "name an earlier one")
    if end <= start:
        raise UsageFailure(
            f"{opening} and ends no later", f"give a later {names[1]}, which is itself left out"
        )
    if period.seconds > MAX_PERIOD_DAYS * 86400:
        raise UsageFailure(
            f"{opening}, and is longer than the limit of ten years", f"give a later {names[0]}"
        )
    return Asked(period, planned=Period(start, end, timezone))


def read(origin: str, parse: Callable[..., T], *arguments: object) -> T:
    """Call a parser, and turn its ValueError into a UsageFailure that names `origin`."""
    try:
        return parse(*arguments)
    except ValueError as error:
        raise UsageFailure(f"{origin}: {error}") from None
