"""`gputally bill`: what each team owes."""

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import click

from gputally.cli.options import config_option, examples
from gputally.cli.period import flag_settings, output_option, period_options
from gputally.cli.usage_flags import UsageFlags, live_reader, refuse_server_flags, usage_options
from gputally.query.asked import PERIOD_FLAGS, Asked, ask

if TYPE_CHECKING:
    from gputally.config import Config
    from gputally.reports.bill.model import Bill
    from gputally.reports.narrow import Scope


@click.command(
    "bill",
    epilog=examples(
        "gputally bill -o bill.xlsx -o bill.focus.csv",
        "gputally bill --month this --team research -o research.html",
        "gputally bill --from-archive --year last -o year.xlsx",
    ),
)
@config_option
@period_options(None, monthly=True)
@usage_options
@output_option("xlsx, html, csv, json, or NAME.focus.csv for FOCUS 1.2")
def command(config_file: Path | None, outputs: list[Path], **flags: Unpack[UsageFlags]) -> None:
    """Work out what each team owes, in lines of quantity times price."""
    from gputally.config.load import load_config
    from gputally.reports import terminal
    from gputally.reports.bill.formats import check_bill_outputs, write_bill
    from gputally.reports.bill.terminal import print_bill
    from gputally.reports.narrow import Scope

    refuse_server_flags(flags)
    settings = flag_settings(flags)
    config = load_config(config_file, settings)
    if all(flags.get(name) is None for name in PERIOD_FLAGS):
        flags["month"] = "last"
    asked = ask(flags, config.report.timezone, time.time())
    check_bill_outputs(outputs)
    scope = Scope(flags["team"], flags["owner"])
    if flags["from_archive"]:
        bill = _from_archive(config, asked, scope)
    else:
        bill = live_reader(config, config_file, settings, flags).bill(asked, scope)
    write_bill(bill, *outputs)
    console = terminal.stdout_console()
    print_bill(bill, console)
    terminal.print_notes([f"Wrote {path}" for path in outputs], console)


def _from_archive(config: "Config", asked: Asked, scope: "Scope") -> "Bill":
    from gputally.archive.billing import make_bill
    from gputally.archive.read import ArchivedDays, whole_days

    period = whole_days(asked.period)
    read = partial(ArchivedDays, config.archive.directory, narrowed=bool(scope))
    planned = asked.planned if asked.planned.start == period.start and asked.unfinished else period
    bill = make_bill(config, period, read, planned=planned, scope=scope)
    if (period.start, planned.end) != (asked.planned.start, asked.planned.end):
        bill.warnings.insert(0, "The archive holds whole days, so this bill covers only those of the period.")
    return bill
