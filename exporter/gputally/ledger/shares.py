"""What the GPU ledger tells others after each reading."""

from typing import NamedTuple


class ProcessShare(NamedTuple):
    """One process's part of one GPU since the previous reading, split as owners' parts are."""

    pid: int
    gpu: str
    uuid: str
    gpu_model: str
    allocated_seconds: float
    used_seconds: float
    unmeasured_seconds: float
    joules: float | None
