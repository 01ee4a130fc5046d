from typing import Annotated

from gputally.config.schema import duration_between, section, setting

MIN_INTERVAL_SECONDS = 0.01
MAX_INTERVAL_SECONDS = 60.0


@section
class GpusConfig:
    interval: Annotated[float, duration_between(MIN_INTERVAL_SECONDS, MAX_INTERVAL_SECONDS)] = setting(
        "How often each GPU is read, from 10ms to 1m. A longer one misses more of short jobs.", default=1.0
    )
    ignore: tuple[str, ...] = setting(
        "Cards to leave out, such as integrated graphics: a vendor, or a `gpu_model` or `uuid` with `*` as a "
        "wildcard.",
        default=(),
    )
