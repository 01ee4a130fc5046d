from pathlib import Path

import click

from gputally.cli.foreground import stack_flags, stack_options, start_logging, stop_event
from gputally.cli.options import config_option, examples


@click.command("up", epilog=examples("gputally up", "gputally up --prometheus.listen-address 127.0.0.1:9091"))
@config_option
@stack_options
def command(config_file: Path | None, verbose: bool, **flags: object) -> None:
    """Run the exporter, a local Prometheus with the rules, and the daily export, until Ctrl-C."""
    from gputally.config.load import find_file, load_config
    from gputally.stack.up import run_up

    stop = stop_event()
    start_logging(verbose=verbose)
    config = load_config(config_file, stack_flags(flags))
    run_up(config, find_file(config_file), stop)
