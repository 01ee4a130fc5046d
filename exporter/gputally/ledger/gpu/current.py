"""Reads each GPU's current figures back from the gauges, for the outputs and the status page."""

from typing import NamedTuple

from gputally.ledger.store import Families
from gputally.series import LabelValues, Metric, gpus

MIB = 1 << 20
# Sorted so that a consumer that takes only the first GPU does not get integrated graphics.
_VENDORS_FIRST = {"nvidia": 0, "amd": 1}


class CurrentGpu(NamedTuple):
    """One GPU, and access to its gauges."""

    number: int
    vendor: str
    name: str
    labels: LabelValues
    gauges: Families

    def read(self, metric: Metric, unit: float = 1) -> float | None:
        """A gauge's value in multiples of `unit`, or None if the GPU lacks it."""
        value = self.gauges.get(metric, {}).get(self.labels)
        return value / unit if isinstance(value, float | int) else None

    def whole(self, metric: Metric, unit: float = 1) -> int | None:
        """Like `read`, rounded to a whole number."""
        value = self.read(metric, unit)
        return None if value is None else round(value)


def current_gpus(gauges: Families) -> list[CurrentGpu]:
    """The GPUs, numbered by their vendor's index, or by position where two vendors' indexes would clash."""
    found = [
        CurrentGpu(int(index) if index.isdecimal() else 0, vendor, model, (index, uuid, model), gauges)
        for index, uuid, model, vendor, *_ in gauges.get(gpus.GPU_INFO, {})
    ]
    found.sort(key=lambda card: (_VENDORS_FIRST.get(card.vendor, len(_VENDORS_FIRST)), card[:4]))
    if len({card.number for card in found}) < len(found):
        return [card._replace(number=place) for place, card in enumerate(found)]
    return found
