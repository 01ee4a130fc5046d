"""Decodes the kubelet's ListPodResourcesResponse into the GPUs that each pod is assigned."""

import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from gputally.series import clean_label
from gputally.sources.owners.assignments import Assignment
from gputally.sources.owners.model import Holder, Owner

MAX_ASSIGNMENTS = 16384

_GPU_RESOURCE = re.compile(
    r"(?!.*monitoring)(?:(?:nvidia|amd)\.com/(?:gpu|mig|[a-z]px_)|gpu\.(?:intel|nvidia|amd)\.com).*"
)
# The fields that we read of the kubelet's pod-resources API v1: name, number and type, with `[]` if repeated.
# Strings are read as bytes, so that one which is not UTF-8 does not fail the whole reply.
_MESSAGES = {
    "Response": [("pods", 1, "Pod[]")],
    "Pod": [("name", 1, "bytes"), ("namespace", 2, "bytes"), ("containers", 3, "Container[]")],
    "Container": [("devices", 2, "Devices[]"), ("dynamic_resources", 5, "DynamicResource[]")],
    "Devices": [("resource_name", 1, "bytes"), ("device_ids", 2, "bytes[]")],
    "DynamicResource": [("claim_resources", 4, "ClaimResource[]")],
    "ClaimResource": [("driver_name", 2, "bytes"), ("device_name", 4, "bytes")],
}


def _response_class() -> Any:
    """Built here rather than by protoc, whose output is tied to a version of the protobuf package."""
    file = descriptor_pb2.FileDescriptorProto(name="pod_resources.proto")
    for message_name, fields in _MESSAGES.items():
        described = file.message_type.add(name=message_name)
        for name, number, kind in fields:
            label = "LABEL_REPEATED" if kind.endswith("[]") else "LABEL_OPTIONAL"
            field = described.field.add(name=name, number=number, label=label, type="TYPE_BYTES")
            if not kind.startswith("bytes"):
                field.type, field.type_name = field.TYPE_MESSAGE, kind.removesuffix("[]")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Response"))


_Response = _response_class()


def parse_pod_resources(reply: bytes) -> tuple[Assignment, ...]:
    """Every GPU that a pod is assigned, by the kubelet's name for it. Raises ValueError."""
    try:
        pods = _Response.FromString(reply).pods
    except message.DecodeError:
        raise ValueError("it is cut short, or is not a protobuf message") from None
    assignments: list[Assignment] = []
    for pod in pods:
        holder = Holder(Owner("kubernetes", _label(pod.namespace) or "unknown"), _label(pod.name))
        for device in _gpus_of(pod):
            assignments.append(Assignment(holder, _label(device)))
            if len(assignments) > MAX_ASSIGNMENTS:
                raise ValueError(f"it assigns more than {MAX_ASSIGNMENTS} GPUs")
    return tuple(assignments)


def _gpus_of(pod: Any) -> Iterator[bytes]:
    for container in pod.containers:
        for devices in container.devices:
            is_gpu = _is_gpu(devices.resource_name)
            # A site may rename its resources, but not NVIDIA's ids.
            yield from (each for each in devices.device_ids if is_gpu or each.startswith((b"GPU-", b"MIG-")))
        for claim in container.dynamic_resources:
            yield from (each.device_name for each in claim.claim_resources if _is_gpu(each.driver_name))


def _is_gpu(resource: bytes) -> bool:
    return bool(_GPU_RESOURCE.fullmatch(resource.decode(errors="replace")))


def _label(text: bytes) -> str:
    return clean_label(text.decode(errors="replace"))
