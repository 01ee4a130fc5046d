"""Options, logging and signal handling for the commands that keep running."""

import logging
import signal
from collections.abc import Callable
from pathlib import Path

import click

from gputally.common.monotonic_event import MonotonicEvent

listen_option = click.option(
    "--web.listen-address",
    "listen_address",
    metavar="HOST:PORT",
    help="The exporter's address. [default: 127.0.0.1:10476]",
)
web_config_option = click.option(
    "--web.config.file",
    "web_config",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="TLS and passwords, in the exporter toolkit's format.",
)
verbose_option = click.option("--verbose", "-v", is_flag=True, help="Log details and tracebacks.")


def stack_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `up` and `demo` share."""
    address = click.option(
        "--prometheus.listen-address",
        "prometheus_address",
        metavar="HOST:PORT",
        help="The local Prometheus' address. [default: 127.0.0.1:9090]",
    )
    binary = click.option(
        "--prometheus.binary", "binary", metavar="FILE", help="The program. [default: prometheus, from PATH]"
    )
    return listen_option(web_config_option(address(binary(verbose_option(function)))))


def stack_flags(flags: dict[str, object]) -> dict[str, tuple[str, object]]:
    return web_flags(flags["listen_address"], flags["web_config"]) | {
        "up.listen_address": ("--prometheus.listen-address", flags["prometheus_address"]),
        "up.binary": ("--prometheus.binary", flags["binary"]),
    }


def web_flags(listen_address: object, web_config: object) -> dict[str, tuple[str, object]]:
    return {
        "web.listen_address": ("--web.listen-address", listen_address),
        "web.config_file": ("--web.config.file", web_config),
    }


def start_logging(*, verbose: bool) -> None:
    """Send our own log to stderr. Libraries' logs are dropped, since they may hold addresses and headers."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("gputally")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    logger.propagate = False
    logging.getLogger().addHandler(logging.NullHandler())


def stop_event() -> MonotonicEvent:
    """An event that is set by Ctrl-C, SIGTERM, or the terminal closing unless we run under nohup."""
    stop = MonotonicEvent()
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        signal.signal(number, lambda *_: stop.set())
    return stop
