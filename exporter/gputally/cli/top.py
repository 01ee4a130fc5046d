"""`gputally top`: the GPUs, holders and servers of running exporters, in the terminal."""

import json
from pathlib import Path

import click

from gputally.cli.options import config_option, examples
from gputally.common.errors import Failure


@click.command("top", epilog=examples("gputally top", "gputally top gpu2 gpu3:10476 --once"))
@click.argument("addresses", metavar="[HOST:PORT]...", nargs=-1)
@config_option
@click.option("--once", is_flag=True, help="Print it once, as it does when the output is no terminal.")
@click.option("--json", "as_json", is_flag=True, help="Print it once, as one object.")
def command(addresses: tuple[str, ...], config_file: Path | None, once: bool, as_json: bool) -> None:
    """Show the GPUs, holders and servers of running exporters: those named, or this box and up.targets."""
    import msgspec
    from rich.console import Console

    from gputally.config.load import load_config
    from gputally.stack.top.exporters import WatchedExporters, chosen_targets
    from gputally.stack.top.picture import details, summary
    from gputally.stack.top.screen import keep_showing

    config, console = load_config(config_file), Console(highlight=False)
    exporters = WatchedExporters(chosen_targets(config, addresses), config.report)
    if console.is_terminal and not (once or as_json or console.is_dumb_terminal):
        keep_showing(console, exporters)
        return
    exporters.wait()
    boxes = exporters.boxes()
    if not any(box.up for box in boxes):
        first, others = boxes[0], f", and none of the other {len(boxes) - 1} can be read" * (len(boxes) > 1)
        raise Failure(f"The exporter at {first.name} {first.problems[0].text}{others}", first.problems[0].fix)
    if as_json:  # json.dumps writes ASCII, so no control character reaches the terminal
        click.echo(json.dumps({"boxes": msgspec.to_builtins(boxes)}))
    else:
        console.print(summary(boxes), details(boxes, console.width))
