"""`gputally report`: who held the GPUs, and what they used."""

import time
from pathlib import Path
from typing import Unpack

import click

from gputally.cli.options import config_option, examples
from gputally.cli.period import flag_settings, output_option, period_options
from gputally.cli.usage_flags import UsageFlags, live_reader, refuse_server_flags, usage_options
from gputally.query.asked import DEFAULT_STEP, ask


@click.command(
    "report",
    epilog=examples(
        "gputally report --date today",
        "gputally report --month 2026-11 --timezone Europe/Berlin -o november.xlsx -o november.html",
        "gputally report --from-archive --year 2026 --step 1d -o 2026.xlsx",
        "gputally report --week last --team research -o research.html",
    ),
)
@config_option
@period_options("The length of a timeline row. Totals do not depend on it. [default: 15m]")
@usage_options
@output_option("xlsx, xls, csv, jsonl, json or html")
def command(config_file: Path | None, outputs: list[Path], **flags: Unpack[UsageFlags]) -> None:
    """Report allocated versus used GPUs: who held them, what they used, and what it cost."""
    from gputally.cli.runai_script import ScriptSettings
    from gputally.config.load import load_config
    from gputally.reports import output, terminal
    from gputally.reports.narrow import Scope
    from gputally.reports.timeline import row_count

    refuse_server_flags(flags)
    script = ScriptSettings.found(outputs, unless=flags["from_archive"])
    overrides = {**script.overrides, **flag_settings(flags)}
    config = load_config(config_file, overrides, script.defaults)
    now, timezone = time.time(), config.report.timezone
    asked = script.period(flags, timezone, now) or ask(flags, timezone, now)
    step = flags["step"] or script.step() or DEFAULT_STEP
    output.check_outputs(outputs, output.REPORT_FORMATS, rows=row_count(asked.period, step))

    scope = Scope(flags["team"], flags["owner"])
    if flags["from_archive"]:
        from gputally.archive.read import report_from_archive

        report = report_from_archive(config, asked.period, step, scope)
    else:
        report = live_reader(config, config_file, overrides, flags).report(asked, step, scope)
    output.write_report(report, *outputs)
    console = terminal.stdout_console()
    terminal.print_report(report, console)
    terminal.print_notes([*asked.notes, *(f"Wrote {path}" for path in outputs)], console)
