import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import click

from gputally.cli.options import ParsedValue, config_option, examples, warn
from gputally.cli.period import (
    PeriodFlags,
    flag_settings,
    output_option,
    period_options,
    selector_option,
    source_option,
)
from gputally.common.errors import Failure, UsageFailure
from gputally.common.values import format_duration, quoted
from gputally.query.asked import DEFAULT_STEP, ask

if TYPE_CHECKING:
    from gputally.query.client import Client
    from gputally.query.period import Period
    from gputally.usage.tables import Record

_MAX_FINER_POINTS = 10_000


def parse_query(text: str) -> tuple[str, str]:
    name, _, promql = (part.strip() for part in text.partition("="))
    # Without a name, the first = would be a matcher's or a comparison's.
    nameless = not name or any(mark in name for mark in "{(") or name[-1] in "!<>" or promql.startswith("=")
    if nameless or not promql or not name.isprintable():
        raise ValueError(f"{quoted(text)} is not NAME=PROMQL, so write it like 'targets=sum(up)'")
    try:
        promql.encode()
    except UnicodeEncodeError:
        raise ValueError(f"the query {quoted(name)} is not Unicode text, so type it again") from None
    return name, promql


@click.command(
    "snapshot",
    epilog=examples(
        "gputally snapshot --date today -o today.jsonl",
        "gputally snapshot --month last --query 'hottest=max(gputally_gpu_temperature_celsius)' -o heat.xlsx",
    ),
)
@config_option
@period_options("The time between points. [default: 15m]")
@click.option(
    "--query",
    "queries",
    type=ParsedValue("NAME=PROMQL", parse_query),
    multiple=True,
    help="A query of your own, in place of the bundle's and archive.queries. May be repeated.",
)
@source_option
@selector_option
@output_option("jsonl, xlsx, xls or csv", required=True)
@click.option("--push", is_flag=True, help="Also keep the file in the archive's queries/, and push it.")
def command(
    config_file: Path | None,
    queries: tuple[tuple[str, str], ...],
    source: str | None,
    selector: str | None,
    outputs: list[Path],
    push: bool,
    **flags: Unpack[PeriodFlags],
) -> None:
    """Write range queries to a file: the bundle's own, which need no rule installed, or yours."""
    from gputally.common.text import printable
    from gputally.config.load import load_config
    from gputally.query.client import Client
    from gputally.reports import output, snapshot
    from gputally.reports.timeline import row_count
    from gputally.reports.wording import period_text

    if len(dict(queries)) < len(queries):
        raise UsageFailure("Two queries have the same name", "give each its own")
    if queries and (source or selector):
        raise UsageFailure(
            "--source and --selector narrow only the bundle's queries", "leave them or --query out"
        )
    config = load_config(config_file, flag_settings(flags))
    asked = ask(flags, config.report.timezone, time.time())
    output.check_outputs(outputs, output.TABLE_FORMATS)
    if push:
        from gputally.archive.push import push_query, require_repo

        require_repo(config.archive)

    period, site = asked.period, config.archive.site
    source, selector = source or "auto", selector or ""
    with Client(config.prometheus) as client, ExitStack() as stack:
        named = (
            dict(queries)
            or snapshot.bundled_queries(client, period, source, selector) | config.archive.queries
        )
        for step in _steps(flags["step"], period):
            row_count(period, step)
            records = () if queries else _records(client, period, step, source, selector)
            table = snapshot.snapshot_table(
                client, period, step, named, site=site, notice=config.report.notice, records=records
            )
            kept, counts = stack.enter_context(snapshot.fetched(table))
            if counts:
                break
        else:
            where = f"at {client.address} for {period_text(period)}"
            raise asked.with_hint(
                Failure(f"The queries found nothing {where}", "check the period and what is scraped")
            )
        output.write_table(kept, *outputs)
        empty = [f"The query {quoted(name)} found nothing." for name, _ in queries if name not in counts]
        warn([*asked.warnings, *client.take_warnings(), *empty])
    if kept.notice:
        click.echo(printable(kept.notice))
    apart = f"{format_duration(step)} apart"
    for path in outputs:
        click.echo(printable(f"Wrote {path}: {counts.total():,} rows, {apart}, for {period_text(period)}"))
        if push:
            push_query(config.archive, path, click.echo)


def _steps(given: int | None, period: "Period") -> list[int]:
    """The steps to try. A new installation's few minutes of data can fall between the default's points."""
    finer = [step for step in (60, 10) if period.seconds / step <= _MAX_FINER_POINTS]
    return [given] if given else [DEFAULT_STEP, *finer]


def _records(client: "Client", period: "Period", step: int, source: str, selector: str) -> Iterator["Record"]:
    from gputally.query.progress import shown_by_day
    from gputally.usage.measure import NoData, measure

    days = measure(client, period, step=step, source=source, selector=selector, why=False, records=True)
    with suppress(NoData):  # a host with servers and no GPU still has tokens and requests
        for usage in shown_by_day(days, period):
            yield from usage.records
