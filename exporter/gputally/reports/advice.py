"""Each finding as one sentence: its evidence, and what to do."""

import re

from gputally.common.text import shortened
from gputally.common.values import format_duration
from gputally.query.period import Period
from gputally.reports.fleet import PricedModel
from gputally.reports.wording import short_number
from gputally.reports.workloads import Workload, WorkloadKey

GIB = 1 << 30
_STILL_THERE = 600  # seconds; a workload that was seen this near the period's end has not left
_VENDOR = re.compile(r"^(?:NVIDIA|AMD|Intel(?:\(R\))?)[ -](?=.)")
_TAKES_AN = re.compile(r"[FHLMNRSX](?![a-z])|[AEIO]|8")  # a letter that is spelt out, or a vowel


class Advice:
    def __init__(self, period: Period, dormant_after: float) -> None:
        self._period, self._dormant_after = period, dormant_after

    def dormant(self, key: WorkloadKey, workload: Workload, hours: float) -> str:
        name, held = _name(key), _gpus(workload.gpus, key.gpu_model)
        time_out = f"an idle time-out of {format_duration(self._dormant_after)}"
        since, until = workload.last_active or workload.first_seen, workload.last_seen
        # Name its last idle stretch only if that is most of the waste.
        if since is None or until is None or (until - since) / 3600 * (workload.gpus or 1) < hours / 2:
            return (
                f"{name} held {held} and did nothing for {short_number(hours)} GPU-hours between its spells "
                f"of work: release it in between, as {time_out} would."
            )
        start = self._moment(since, with_clock=until - since < 2 * 86400)
        if until < self._period.end - _STILL_THERE:
            end = self._moment(until, with_clock=until - since < 2 * 86400)
            return f"{name} held {held} and did nothing from {start} until {end}: set {time_out}."
        at_least = "" if workload.last_active else "at least "
        return f"{name} has held {held} and done nothing since {at_least}{start}: stop it."

    def unused_gpus(self, key: WorkloadKey, workload: Workload, hours: float) -> str:
        most = workload.gpus or 0.0
        unused = most * hours / workload.tally.allocated  # on average
        if (spare := int(unused + 0.25)) >= 1 and most - spare > 0.5:
            held, needed = _gpus(most, key.gpu_model), short_number(most - spare)
            mostly = "mostly " if abs(unused - spare) > 0.05 else ""
            return f"{_name(key)} held {held} and {mostly}worked on {needed}: ask for {needed}."
        return (
            f"{_name(key)} left some of its GPUs dormant for {short_number(hours)} GPU-hours while it worked "
            "on the others: ask for fewer."
        )

    def oversized(self, key: WorkloadKey, workload: Workload, offer: PricedModel) -> str:
        use, gib = workload.awake_used_hours / workload.awake_hours, (workload.peak_memory_bytes or 0) / GIB
        share = "under 1%" if use < 0.01 else f"{use:.0%}"
        return (
            f"{_name(key)} used {share} of {_gpus(1, key.gpu_model)} and at most {short_number(gib)} "
            f"GiB of its memory: it may fit {_gpus(1, offer.gpu_model)}, which has "
            f"{offer.memory_bytes / GIB:.0f} GiB and costs less."
        )

    def _moment(self, unix: float, *, with_clock: bool) -> str:
        at = self._period.local(unix)
        year = "" if at.year == self._period.local(self._period.end - 1).year else f" {at.year}"
        return f"{at.day} {at:%B}{year}" + (f" at {at:%H:%M}" if with_clock else "")


def _name(key: WorkloadKey) -> str:
    if key.workload:
        return shortened(key.workload, 120)
    return "An unknown holder" if key.owner == "unknown" else shortened(key.owner, 120)


def _gpus(count: float | None, gpu_model: str) -> str:
    """`an A100`, `part of an A100` or `4 A100 GPUs`."""
    model = shortened(_VENDOR.sub("", gpu_model), 60)
    if count and count > 1.01:
        return " ".join(filter(None, (short_number(count), model, "GPUs")))
    one = f"{'an' if _TAKES_AN.match(model) else 'a'} {model or 'GPU'}"
    return f"part of {one}" if count and count < 0.99 else one
