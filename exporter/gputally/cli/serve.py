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
from gputally.cli.options import ParsedValue, config_option, examples


def _parse_node_id(text: str) -> str:
    from gputally.config.outputs import parse_node_id

    return parse_node_id(text)


@click.command(
    "serve",
    epilog=examples(
        "gputally serve --web.listen-address :10476",
        "gputally serve --redis-host 10.0.0.2 --node-id 10.0.0.7:11434",
        "METRICS_REPO=acme/metrics gputally serve --preset pusher",
    ),
)
@config_option
@listen_option
@web_config_option
@click.option(
    "--preset",
    type=click.Choice(["pusher"]),
    help="Watch ports 7861-7876 and /tmp/nginx-access.log, and write the live files to /tmp. It reads "
    "GPU_INTERVAL, METRICS_INTERVAL, METRICS_PUSH_INTERVAL and METRICS_REPO.",
)
@click.option("--redis-host", metavar="HOST", help="Publish the GPUs to this Redis, for SOLLOL.")
@click.option("--redis-port", type=click.IntRange(1, 65535), metavar="PORT", help="Its port. [default: 6379]")
@click.option("--node-id", type=ParsedValue("HOST:PORT", _parse_node_id), help="This node in SOLLOL's pool.")
@click.option("--interval", metavar="SECONDS", help="How often to publish to Redis. [default: 5]")
@verbose_option
def command(
    config_file: Path | None,
    listen_address: str | None,
    web_config: Path | None,
    preset: str | None,
    redis_host: str | None,
    redis_port: int | None,
    node_id: str | None,
    interval: str | None,
    verbose: bool,
) -> None:
    """Run the exporter alone, for a Prometheus of your own to scrape."""
    from gputally.cli import presets
    from gputally.config.load import load_config
    from gputally.expose.exporter import running_exporter

    stop = stop_event()
    start_logging(verbose=verbose)
    flags, defaults = presets.sollol(redis_host, redis_port, node_id, interval)
    if preset:
        preset_flags, preset_defaults = presets.pusher(node_id)
        flags, defaults = {**flags, **preset_flags}, {**defaults, **preset_defaults}
    config = load_config(config_file, {**web_flags(listen_address, web_config), **flags}, defaults)
    with running_exporter(config):
        stop.wait()
