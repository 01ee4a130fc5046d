from pathlib import Path

import click

from gputally.cli.foreground import stack_flags, stack_options, start_logging, stop_event
from gputally.cli.options import config_option, examples


@click.command(
    "demo",
    epilog=examples(
        "gputally demo",
        "gputally demo --web.listen-address 127.0.0.1:10477 --prometheus.listen-address 127.0.0.1:9091",
    ),
)
@config_option
@stack_options
def command(config_file: Path | None, verbose: bool, **flags: object) -> None:
    """Run `up` on a simulated fleet with a week of history, until Ctrl-C.

    It needs no GPU and no network, reads nothing real, and never pushes.
    """
    from gputally.config.load import load_config
    from gputally.stack.demo.run import run_demo

    stop = stop_event()
    start_logging(verbose=verbose)
    run_demo(load_config(config_file, stack_flags(flags)), stop)
