"""Reads every box's figures from Prometheus. The `boxes` collector runs it in a child process."""

import time

import msgspec

from gputally.common.errors import Failure
from gputally.common.values import plain_uuid
from gputally.config.prometheus import PrometheusConfig
from gputally.expose.status.view import each_gpu_once
from gputally.query.client import Client
from gputally.query.connection import Transient
from gputally.stack.boxes.messages import MAX_GPUS, MAX_REPLY_BYTES, BoxesReply
from gputally.stack.boxes.other_exporters import boxes_of
from gputally.stack.boxes.own_exporters import read_own_exporters
from gputally.stack.boxes.targets import target_states
from gputally.stack.scrape_config import JOB
from gputally.usage.recent import gpu_targets, recent_fleet
from gputally.usage.sources import OWN_SOURCE

_TOO_LARGE = Failure(
    f"They have over {MAX_GPUS:,} GPUs or {MAX_REPLY_BYTES >> 20} MiB of names, which is the page's limit",
    "use the reports or the dashboards",
)


def read_boxes(client: Client, now: float) -> BoxesReply:
    index, instances = gpu_targets(client, now)
    jobs = {JOB, *index.jobs}
    ours = target_states(client, [JOB], now)
    down = [name for name, up in target_states(client, jobs, now).items() if not up and name in instances]
    boxes = read_own_exporters(client, down, now)
    shown = {plain_uuid(gpu.uuid): gpu.up for box in boxes for gpu in box.gpus}
    if fleet := recent_fleet(client, index, now, [OWN_SOURCE] if shown else []):
        boxes += boxes_of(fleet, shown)
    return BoxesReply(at=now, boxes=each_gpu_once(boxes), jobs=jobs, instances={*instances, *ours})


def encoded_boxes(server: PrometheusConfig, ours: bool) -> msgspec.Raw:
    """The boxes now, as the JSON of a BoxesReply. `ours` says that `up` runs the server. Raises Failure."""
    try:
        with Client(server, pause=lambda seconds: None) as client:
            reply = read_boxes(client, time.time())
    except Transient as failure:
        # When our own server is away, the collector named prometheus has the fix.
        raise Failure(failure.cause, "" if ours else failure.fix) from None
    data = msgspec.json.encode(reply)
    if len(data) > MAX_REPLY_BYTES or sum(len(box.gpus) for box in reply.boxes) > MAX_GPUS:
        raise _TOO_LARGE
    return msgspec.Raw(data)
