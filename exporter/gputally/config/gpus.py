from typing import Annotated

from gputally.common.values import parse_duration, quoted
from gputally.config.schema import section, setting

MIN_INTERVAL_SECONDS = 0.01
MAX_INTERVAL_SECONDS = 60.0


def _parse_interval(text: str) -> float:
    seconds = parse_duration(text)
    if not MIN_INTERVAL_SECONDS <= seconds <= MAX_INTERVAL_SECONDS:
        raise ValueError(f"{quoted(text)} is out of range, so give between 10ms and 1m")
    return seconds


@section
class GpusConfig:
    interval: Annotated[float, _parse_interval] = setting(
        "How often each GPU is read, from 10ms to 1m. A longer one misses more of short jobs.", default=1.0
    )
    ignore: tuple[str, ...] = setting(
        "Cards to leave out, such as integrated graphics: a vendor, or a `gpu_model` or `uuid` with `*` as a "
        "wildcard.",
        default=(),
    )
