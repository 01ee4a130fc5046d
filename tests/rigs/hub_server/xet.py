"""Just enough Xet storage to take uploads: no deduplication, and a SHA-256 stands in for the Xet hash."""

import io
import struct
import time

from tests.rigs.hub_server.common import (
    ID,
    put_blob,
    route,
    site,
    write,
)


@route("GET", f"/api/(?:datasets|buckets)/{ID}/xet-(read|write)-token(?:/.*)?")
def xet_token(request, repo_id, scope):
    request.need(writing=scope == "write")
    url, until = f"{site.url}/_cas", int(time.time()) + 3600
    return (
        200,
        {"casUrl": url, "accessToken": "xet_mock", "exp": until},
        {"X-Xet-Cas-Url": url, "X-Xet-Access-Token": "xet_mock", "X-Xet-Token-Expiration": until},
    )


@route("POST", "/_cas/v1/xorbs/default/([0-9a-f]{64})")
def xorb_write(request, name):
    write(site.root / "xorbs" / name, request.body)
    return {"was_inserted": True}


def unlz4(frame):
    flags, out = frame[4], bytearray()
    position = 7 + (8 if flags & 8 else 0)
    while header := int.from_bytes(frame[position : position + 4], "little"):
        size = header & 0x7FFFFFFF
        block = frame[position + 4 : position + 4 + size]
        position += 4 + size + (4 if flags & 16 else 0)
        if header >> 31:  # stored as it is
            out += block
        else:
            expand_block(io.BytesIO(block), out)
    return bytes(out)


def expand_block(block, out):
    def length(nibble):
        total, more = nibble, nibble == 15
        while more:
            extra = block.read(1)[0]
            total, more = total + extra, extra == 255
        return total

    while token := block.read(1):
        out += block.read(length(token[0] >> 4))
        if back := int.from_bytes(block.read(2), "little"):
            count, start = length(token[0] & 15) + 4, len(out) - back
            out += (out[start : start + count] * (count // back + 1))[:count]


def xorb_chunks(name):
    xorb, pos, chunks = (site.root / "xorbs" / name).read_bytes(), 0, []
    while pos < len(xorb) and xorb[pos] == 0:
        size, scheme = int.from_bytes(xorb[pos + 1 : pos + 4], "little"), xorb[pos + 4]
        data, pos = xorb[pos + 8 : pos + 8 + size], pos + 8 + size
        data = unlz4(data) if scheme else data
        if scheme == 2:  # bytes were sorted into four lanes before compression
            mixed, used = bytearray(len(data)), 0
            for lane in range(4):
                n = len(range(lane, len(data), 4))
                mixed[lane::4], used = data[used : used + n], used + n
            data = bytes(mixed)
        chunks.append(data)
    return chunks


@route("POST", "/_cas/(v2/shards|v1/shards|shards)")
def shard_write(request, version):
    pos, cache = 48, {}
    while request.body[pos : pos + 32] != b"\xff" * 32:
        flags, count = struct.unpack_from("<II", request.body, pos + 32)
        parts = []
        for n in range(1, count + 1):
            *words, _, _, first, end = struct.unpack_from("<4Q4I", request.body, pos + 48 * n)
            name = "".join(f"{w:016x}" for w in words)
            if name not in cache:
                cache[name] = xorb_chunks(name)
            parts += cache[name][first:end]
        put_blob(b"".join(parts))  # the commit finds it by its SHA-256
        pos += 48 * (1 + count + count * (flags >> 31) + (flags >> 30 & 1))
    if version.startswith("v2"):
        return 200, b'{"type":"result","result":1}\n', {"Content-Type": "application/x-ndjson"}
    return {"result": 1}
