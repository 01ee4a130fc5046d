"""Just enough of Prometheus' remote-write protocol to give the demo its history, with no library."""

import http.client
import struct
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain

from gputally.common.errors import Failure, reason
from gputally.common.values import Address

REQUEST_BYTES = 4 << 20
TIMEOUT_SECONDS = 120
# The NaN with which Prometheus marks the end of a series.
STALE: float = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))[0]

_pack_value = struct.Struct("<d").pack

Points = tuple[Mapping[str, str], Sequence[int], Sequence[float]]  # labels, Unix seconds, values


def write(address: Address, series: Iterable[Points]) -> None:
    request = bytearray()
    for labels, times, values in series:
        pairs = (
            _field(1, _field(1, name.encode()) + _field(2, labels[name].encode())) for name in sorted(labels)
        )
        samples = zip(map(_sample_up_to_value, times), map(_pack_value, values), strict=True)
        request += _field(1, b"".join(chain(pairs, chain.from_iterable(samples))))
        if len(request) > REQUEST_BYTES:
            _send(address, request)
            request.clear()
    if request:
        _send(address, request)
    _sample_up_to_value.cache_clear()


@cache
def _sample_up_to_value(time: int) -> bytes:
    """A sample's bytes without its value. The time goes first, so that all series can share this part."""
    return _field(2, b"\x10" + _varint(time * 1000) + b"\x09" + bytes(8))[:-8]


def _field(number: int, payload: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(payload)) + payload


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _send(address: Address, request: bytearray) -> None:
    # Snappy allows a block that is one literal, so nothing need be compressed.
    body = _varint(len(request)) + b"\xfc" + struct.pack("<I", len(request) - 1) + request
    headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
    connection = http.client.HTTPConnection(*address, timeout=TIMEOUT_SECONDS)
    try:
        connection.request("POST", "/api/v1/write", body, headers)
        reply = connection.getresponse()
        problem = (
            reply.read(200).decode(errors="replace").strip() or reply.reason if reply.status >= 300 else ""
        )
    except (OSError, http.client.HTTPException) as error:
        problem = reason(error)
    finally:
        connection.close()
    if problem:
        raise Failure(
            f"Prometheus did not take the demo's history ({problem})", "check the disk's free space"
        )
