import json
import time
from pathlib import Path
from typing import Unpack

import click

from gputally.cli.options import config_option, examples, warn
from gputally.cli.period import PeriodFlags, flag_settings, output_option, period_options, selector_option
from gputally.common.errors import Failure
from gputally.common.values import quoted
from gputally.history.metrics import METRIC_TYPES
from gputally.query.asked import ask


@click.command(
    "history",
    epilog=examples(
        "gputally history chat --metric requests_min --date today",
        "gputally history chat --metric gpu_util --start '6h ago' --step 5m --json",
    ),
)
@click.argument("pool")
@config_option
@click.option(
    "--metric",
    type=click.Choice(list(METRIC_TYPES), case_sensitive=False),
    default="requests",
    metavar="TYPE",
    help=f"One of {', '.join(METRIC_TYPES)}. [default: requests]",
)
@period_options("The length of a bin, at least 40s. [default: one that gives about 100 bins]")
@selector_option
@click.option(
    "--inference-only",
    is_flag=True,
    help="Leave out health checks, model lists and other requests that run no model.",
)
@click.option("--total-only", is_flag=True, help="Leave out the instances.")
@click.option("--json", "as_json", is_flag=True, help="Print ClearML's reply in place of the chart.")
@output_option("xlsx, xls, csv or jsonl")
def command(
    pool: str,
    config_file: Path | None,
    metric: str,
    selector: str | None,
    inference_only: bool,
    total_only: bool,
    as_json: bool,
    outputs: list[Path],
    **flags: Unpack[PeriodFlags],
) -> None:
    """Show a serving pool's history, in total and for each instance (a scraped exporter)."""
    from gputally.common.text import printable
    from gputally.config.load import load_config
    from gputally.history.bins import Bins
    from gputally.history.read import NoPools, read_history
    from gputally.history.table import history_table, reply
    from gputally.query.client import Client
    from gputally.reports import output
    from gputally.reports.wording import period_text

    config = load_config(config_file, flag_settings(flags))
    asked, notice = ask(flags, config.report.timezone, time.time()), config.report.notice
    bins = Bins.over(asked.period, flags["step"], unfinished=not as_json)
    output.check_outputs(outputs, output.TABLE_FORMATS)
    with Client(config.prometheus) as client:
        try:
            history = read_history(
                client, printable(pool), metric, bins, selector or "", inference_only=inference_only
            )
        except NoPools as error:
            raise asked.with_hint(error) from None
    # ClearML answers such a request with empty lists.
    if not history.instances and (outputs or not as_json):
        needs = METRIC_TYPES[metric].formulas[0].numerator[0].series
        lack = f"The pool {quoted(pool)} has no {metric} for {period_text(asked.period)}"
        raise asked.with_hint(Failure(lack, f"check the period, and that gputally_{needs} is scraped"))
    if total_only:
        history = history._replace(instances={})
    output.write_table(history_table(history.finished(), notice), *outputs)

    if as_json:
        click.echo(json.dumps(reply(history, notice)))
        warn(history.warnings)
    else:
        from gputally.history.view import print_history
        from gputally.reports import terminal

        console = terminal.stdout_console()
        print_history(history, notice, console)
        terminal.print_notes([f"Wrote {path}" for path in outputs], console)
