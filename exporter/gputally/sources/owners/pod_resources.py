"""The kubelet's ListPodResourcesResponse. Reading its few fields here spares `serve` protobuf's memory."""

import re
from collections.abc import Iterator

from gputally.series import clean_label
from gputally.sources.owners.assignments import Assignment
from gputally.sources.owners.model import Holder, Owner

MAX_ASSIGNMENTS = 16384

_GPU_RESOURCE = re.compile(
    r"(?!.*monitoring)(?:(?:nvidia|amd)\.com/(?:gpu|mig|[a-z]px_)|gpu\.(?:intel|nvidia|amd)\.com).*"
)
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type


def parse_pod_resources(reply: bytes) -> tuple[Assignment, ...]:
    """Raises ValueError."""
    assignments: list[Assignment] = []
    for pod in _fields(memoryview(reply), 1):
        holder = None
        for device in _gpus_of(pod):
            holder = holder or Holder(
                Owner("kubernetes", clean_label(_text(pod, 2) or "unknown")), clean_label(_text(pod, 1))
            )
            assignments.append(Assignment(holder, clean_label(device)))
            if len(assignments) > MAX_ASSIGNMENTS:
                raise ValueError(f"it books more than {MAX_ASSIGNMENTS} GPUs")
    return tuple(assignments)


def _gpus_of(pod: memoryview) -> Iterator[str]:
    for container in _fields(pod, 3):
        for devices in _fields(container, 2):
            is_gpu = _GPU_RESOURCE.fullmatch(_text(devices, 1))
            for field in _fields(devices, 2):
                # A site may rename its resources, but not NVIDIA's ids.
                if is_gpu or bytes(field[:4]) in (b"GPU-", b"MIG-"):
                    yield str(field, "utf-8", "replace")
        for claim in _fields(container, 5):
            for resource in _fields(claim, 4):
                if _GPU_RESOURCE.fullmatch(_text(resource, 2)):  # the name of its DRA driver
                    yield _text(resource, 4)


def _text(message: memoryview, number: int) -> str:
    return str(next(_fields(message, number), b""), "utf-8", "replace")


def _fields(message: memoryview, number: int) -> Iterator[memoryview]:
    """The strings or messages that have this field number."""
    position, end = 0, len(message)
    while position < end:
        tag, position = _varint(message, position)
        wire_type = tag & 7
        if wire_type == 0:
            _, position = _varint(message, position)
            continue
        if wire_type == 2:
            size, position = _varint(message, position)
        elif wire_type in _FIXED_SIZES:
            size = _FIXED_SIZES[wire_type]
        else:
            raise ValueError("it is no protobuf message")
        if position + size > end:
            raise ValueError("it is cut short")
        if wire_type == 2 and tag >> 3 == number:
            yield message[position : position + size]
        position += size


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("it is cut short")
