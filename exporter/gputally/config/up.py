import re
from pathlib import Path
from typing import Annotated

from gputally.common.values import Address, parse_address, parse_url
from gputally.config.credentials import Credentials
from gputally.config.schema import Duration, section, setting
from gputally.config.web import DEFAULT_PORT

MAX_TARGETS = 1000


def _parse_plain_url(text: str) -> str:
    """The address goes into labels and a file, so it may hold no password."""
    url = parse_url(text)
    if "@" in url:
        raise ValueError("the address holds a password, so give username and password_file instead")
    if not re.fullmatch(r"https?://(\[[\w:.]+\]|[\w.-]+)(:\d+)?(/[\w.~/-]*)?", url, re.ASCII):
        raise ValueError("this is not a plain address, so write it like host:port or https://host:port")
    return url


def parse_exporter_url(text: str) -> str:
    """Parse `gpu2`, `gpu2:10476` or `https://gpu2:10476/metrics` into the address of its status page."""
    text = text.strip()
    is_bare_host = re.fullmatch(r"\[[\w:.]+\]|[\w.-]+", text)
    return _parse_plain_url(f"{text}:{DEFAULT_PORT}" if is_bare_host else text).removesuffix("/metrics")


@section
class TargetConfig(Credentials):
    url: Annotated[str, parse_exporter_url] = setting("`host`, `host:port` or `https://host:port`.")

    @property
    def address(self) -> str:
        """Its `instance` label."""
        return self.url.partition("://")[2]


@section
class AlertmanagerConfig(Credentials):
    url: Annotated[str, _parse_plain_url] = setting("Such as `http://127.0.0.1:9093`.")


@section
class UpConfig:
    start_prometheus: bool = setting(
        "False uses the server at `prometheus.url` instead, as `--prometheus` does.", default=True
    )
    listen_address: Annotated[Address, parse_address] = setting(
        "Where it listens: `--prometheus.listen-address`.", default=Address("127.0.0.1", 9090)
    )
    binary: str = setting("The program, by path or on PATH: `--prometheus.binary`.", default="prometheus")
    scrape_interval: Duration = setting("How often it scrapes the exporters, from 1s to 1m.", default=15.0)
    retention: Duration = setting("How long it keeps samples.", default=400 * 86400.0)
    targets: tuple[TargetConfig, ...] = setting("Other boxes' exporters to scrape.", default=())
    rules_dir: Path | None = setting("A folder of rule files, in place of the built-in ones.", default=None)
    alertmanager: tuple[AlertmanagerConfig, ...] = setting("Alertmanagers to send alerts to.", default=())

    def __post_init__(self) -> None:
        if not 1 <= self.scrape_interval <= 60:
            raise ValueError("the rules need a scrape_interval from 1s to 1m, so choose one of those")
        if self.retention < 2 * 86400:
            raise ValueError("the daily export needs a retention of 2d or more, so raise it")
        if len(self.targets) > MAX_TARGETS:
            raise ValueError(f"there are over {MAX_TARGETS:,} targets, so run a Prometheus of your own")
        addresses = [target.address.lower() for target in self.targets]
        if twice := [address for address in addresses if addresses.count(address) > 1]:
            raise ValueError(f"targets has {twice[0]} twice, so remove one")
