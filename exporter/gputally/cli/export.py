import time
from pathlib import Path

import click

from gputally.cli.options import config_option, examples, prometheus_option, warn
from gputally.common.errors import Failure, UsageFailure


@click.command("export", epilog=examples("gputally export", "gputally export --date 2026-11-03 --force"))
@config_option
@prometheus_option
@click.option("--date", metavar="DAY", help="Only this day, such as 2026-11-03 or yesterday.")
@click.option("--month", metavar="MONTH", help="Only close this month's bill, such as 2026-11 or last.")
@click.option("--force", is_flag=True, help="Write an archived day or a closed bill again, on the Hub too.")
@click.option("--dry-run", is_flag=True, help="Show what would happen, and change nothing.")
def command(
    config_file: Path | None,
    prometheus: str | None,
    date: str | None,
    month: str | None,
    force: bool,
    dry_run: bool,
) -> None:
    """Archive each finished day that the archive lacks and Prometheus still has, then push to the Hub.

    Last, send the summaries that are due under `notify`.
    """
    from gputally.archive.export import ExportRequest, export
    from gputally.config.load import load_config
    from gputally.query.asked import read
    from gputally.query.dates import parse_day, parse_month
    from gputally.query.period import date_at
    from gputally.stack.notify.summaries import send_summaries

    if date is not None and month is not None:
        raise UsageFailure("--date archives a day, and --month closes a month", "give only one of them")
    config, now = load_config(config_file, {"prometheus.url": ("--prometheus", prometheus)}), time.time()
    today = date_at(now, config.report.timezone)
    day = None if date is None else read("--date", parse_day, date, today)
    first = None if month is None else read("--month", parse_month, month, today)[0]
    request = ExportRequest(now=now, date=day, month=first, force=force, dry_run=dry_run)
    try:
        warn(export(config, request, click.echo))
    except Failure:
        try:  # a day that is on disk is news, though the Hub refuses it
            send_summaries(config, now, click.echo, exported=False, dry_run=dry_run)
        except Failure as unsent:
            click.echo(str(unsent))
        raise
    send_summaries(config, now, click.echo, exported=not (day or first), dry_run=dry_run)
