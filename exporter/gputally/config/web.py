from pathlib import Path
from typing import Annotated

from gputally.common.values import Address, parse_address
from gputally.config.schema import section, setting

DEFAULT_PORT = 10476


@section
class WebConfig:
    listen_address: Annotated[Address, parse_address] = setting(
        "Where the exporter listens. `:10476` means every interface.",
        default=Address("127.0.0.1", DEFAULT_PORT),
    )
    config_file: Path | None = setting("TLS and passwords, in the exporter toolkit's format.", default=None)
