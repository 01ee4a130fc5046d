from pathlib import Path

import click

from gputally.cli.foreground import (
    listen_option,
    start_logging,
    stop_event,
    verbose_option,
    web_config_option,
    web_flags,
)
from gputally.cli.options import config_option, examples


@click.command("serve", epilog=examples("gputally serve --web.listen-address :10476"))
@config_option
@listen_option
@web_config_option
@verbose_option
def command(
    config_file: Path | None, listen_address: str | None, web_config: Path | None, verbose: bool
) -> None:
    """Run the exporter alone, for a Prometheus of your own to scrape."""
    from gputally.config.load import load_config
    from gputally.expose.exporter import running_exporter

    stop = stop_event()
    start_logging(verbose=verbose)
    config = load_config(config_file, web_flags(listen_address, web_config))
    with running_exporter(config):
        stop.wait()
