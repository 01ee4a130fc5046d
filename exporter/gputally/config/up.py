from typing import Annotated

from gputally.common.values import Address, parse_address
from gputally.config.schema import Duration, section, setting


@section
class UpConfig:
    listen_address: Annotated[Address, parse_address] = setting(
        "Where it listens: `--prometheus.listen-address`.", default=Address("127.0.0.1", 9090)
    )
    binary: str = setting("The program, by path or on PATH: `--prometheus.binary`.", default="prometheus")
    scrape_interval: Duration = setting("How often it scrapes the exporter, from 1s to 1m.", default=15.0)
    retention: Duration = setting("How long it keeps samples.", default=400 * 86400.0)

    def __post_init__(self) -> None:
        if not 1 <= self.scrape_interval <= 60:
            raise ValueError("the rules need a scrape_interval from 1s to 1m, so choose one of those")
        if self.retention < 2 * 86400:
            raise ValueError("the daily export needs a retention of 2d or more, so raise it")
