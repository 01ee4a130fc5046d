import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from gputally.common.values import parse_address, quoted
from gputally.config.schema import duration_between, section, setting
from gputally.hub.names import parse_repo

SHORTEST_INTERVAL = 0.1
LONGEST_INTERVAL = 7 * 86400.0


def _parse_redis_url(text: str) -> str:
    """Parse a Redis address. No error quotes it, since it may hold a password."""
    url = text.strip() if "://" in text else f"redis://{text.strip()}"
    try:
        parts = urlsplit(url)
        networked = parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0
        valid = networked and re.fullmatch(r"/?[0-9]*", parts.path) and "@" not in parts.query
    except ValueError:
        valid = False
    if not (valid or url.startswith("unix://")) or re.search(r"[\x00-\x20#]", url):
        raise ValueError(
            "this is not a Redis address, so write it like redis://:PASSWORD@127.0.0.1:6379/0, "
            "with any / ? # or space in the password percent-encoded"
        )
    return url


def parse_node_id(text: str) -> str:
    try:
        if parse_address(text).host:
            return text.strip()
    except ValueError:
        pass
    raise ValueError(f"{quoted(text)} is not HOST:PORT, so write it as SOLLOL's pool does, like gpu1:11434")


Interval = Annotated[float, duration_between(SHORTEST_INTERVAL, LONGEST_INTERVAL)]


@section
class RedisConfig:
    url: Annotated[str, _parse_redis_url] = setting(
        "Such as `redis://127.0.0.1:6379/0`. It may hold a password, and `rediss://` is for TLS."
    )
    node_id: Annotated[str, parse_node_id] | None = setting(
        "This node's `host:port`, exactly as in SOLLOL's pool. By default the host's name and 11434.",
        default=None,
    )
    interval: Interval = setting("How often the GPUs are published.", default=5.0)


@section
class FilesConfig:
    directory: Path = setting("Where the live files are written.")
    interval: Interval = setting("How often they are written, but for `gpu-stats.json`.", default=3.0)
    gpu_interval: Interval = setting("How often `gpu-stats.json` is written.", default=10.0)
    repo: Annotated[str, parse_repo] | None = setting(
        "A Hugging Face dataset that keeps each day's rows in `metrics/`. It may be public.", default=None
    )
    push_interval: Interval = setting("How often the rows are pushed to it.", default=1200.0)


@section
class OutputsConfig:
    redis: RedisConfig | None = setting("SOLLOL's feed.", default=None)
    files: FilesConfig | None = setting("Live JSON and text files.", default=None)
