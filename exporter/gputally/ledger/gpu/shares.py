"""The share of a GPU that each process had in a round, which the LLM collector credits to models."""

import msgspec


class ProcessShare(msgspec.Struct, frozen=True, gc=False):
    """One process's part of one GPU since the previous reading, split as owners' parts are."""

    pid: int
    gpu: str
    uuid: str
    gpu_model: str
    allocated_seconds: float
    used_seconds: float
    unmeasured_seconds: float
    joules: float | None
