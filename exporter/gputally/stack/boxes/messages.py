"""What passes between the `boxes` collector and the child process that reads the boxes' figures."""

import msgspec

from gputally.expose.status.view import BoxView

MAX_GPUS = 20_000
MAX_REPLY_BYTES = 32 << 20


class BoxesReply(msgspec.Struct, kw_only=True):
    at: float  # Unix time
    boxes: list[BoxView] = []
    # The scrape jobs and targets that have shown GPUs in the last week.
    jobs: set[str] = set()
    instances: set[str] = set()
