import re
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import quote, urlsplit

from gputally.common.values import Address, parse_url
from gputally.config.schema import Duration, section, setting
from gputally.series import clean_label

MAX_BACKENDS = 1024

_LAST_PORT = re.compile(r"^((?:\w+://)?[^/]*:[0-9]+)\s*-\s*([0-9]{1,9})(?=/|$)")


class Endpoint(NamedTuple):
    scheme: str
    address: Address
    prefix: str = ""


def parse_endpoints(text: str) -> tuple[Endpoint, ...]:
    """Parse an address such as `http://127.0.0.1:7861-7876/prefix` into an endpoint for each port."""
    text = text.strip()
    if re.fullmatch(r":?[0-9 -]+", text):  # a lone number would be taken for an IPv4 address
        raise ValueError("the host is missing, so write it like 127.0.0.1:8080")
    ranged = _LAST_PORT.match(text)
    parts = urlsplit(parse_url(_LAST_PORT.sub(r"\1", text)))
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("a password or query cannot be sent, so remove it and put the key in api_key_file")
    first = parts.port or (443 if parts.scheme == "https" else 80)
    last = int(ranged[2]) if ranged else first
    if not first <= last <= 65535:
        raise ValueError(f"{first}-{last} is not a range of ports, so write it like 7861-7876")
    if last - first >= MAX_BACKENDS:
        raise ValueError(f"{first}-{last} is more than the limit of {MAX_BACKENDS} ports, so narrow it")
    # People paste the address that they gave to an OpenAI client or to Prometheus.
    prefix = quote(re.sub(r"/(v1|metrics)$", "", parts.path), safe="/%:@+,=")
    host = parts.hostname or ""
    return tuple(Endpoint(parts.scheme, Address(host, port), prefix) for port in range(first, last + 1))


def _parse_pool(text: str) -> str:
    if not text.strip():
        raise ValueError("the name is empty, so give one or remove the key")
    return clean_label(text.strip())


@section
class BackendConfig:
    url: Annotated[tuple[Endpoint, ...], parse_endpoints] = setting(
        "One server, or a range of ports that may have gaps: `http://127.0.0.1:7861-7876`. "
        "It may end in a path prefix. The engine is detected."
    )
    pool: Annotated[str, _parse_pool] = setting("The group that its tokens add up in.", default="default")
    api_key_file: Path | None = setting(
        "A file that holds its key, which is sent to this `url` alone. A new key needs no restart.",
        default=None,
    )
    ca_file: Path | None = setting(
        "For HTTPS: the certificates to trust, in PEM, in place of the system's.", default=None
    )
    sleep_idle_seconds: Duration | None = setting(
        "llama-server's `--sleep-idle-seconds`, where its command line cannot be read. "
        "Without it, polling keeps the model awake.",
        default=None,
    )

    def __post_init__(self) -> None:
        if self.ca_file and self.url[0].scheme != "https":
            raise ValueError("ca_file is for HTTPS, so start the url with https:// or remove the key")


@section
class LlmConfig:
    discover: bool = setting(
        "Find servers among this host's processes and their listening sockets. No port is scanned.",
        default=True,
    )
    backends: tuple[BackendConfig, ...] = setting("Servers to poll, every 2 seconds.", default=())

    def __post_init__(self) -> None:
        if sum(len(backend.url) for backend in self.backends) > MAX_BACKENDS:
            raise ValueError(f"the backends have more than the limit of {MAX_BACKENDS} ports, so name fewer")
