from pathlib import Path

import click

from gputally.cli.foreground import stack_flags, stack_options, start_logging, stop_event
from gputally.cli.options import config_option, examples
from gputally.common.errors import UsageFailure


@click.command("up", epilog=examples("gputally up", "gputally up --prometheus http://prometheus:9090"))
@config_option
@click.option("--prometheus", metavar="URL", help="Use this server, which already runs, and start none.")
@stack_options
def command(config_file: Path | None, prometheus: str | None, verbose: bool, **flags: object) -> None:
    """Run the exporter, a local Prometheus with the rules, reports and the daily export, until Ctrl-C."""
    from gputally.config.load import find_file, load_config
    from gputally.stack.up import run_up

    settings = stack_flags(flags)
    if prometheus is not None:
        if flags["prometheus_address"] or flags["binary"]:
            raise UsageFailure(
                "--prometheus starts no server",
                "leave out --prometheus.listen-address and --prometheus.binary",
            )
        settings["prometheus.url"] = "--prometheus", prometheus
        settings["up.start_prometheus"] = "--prometheus", "false"
    stop = stop_event()
    start_logging(verbose=verbose)
    run_up(load_config(config_file, settings), find_file(config_file), stop)
