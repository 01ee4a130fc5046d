"""Reads listening TCP sockets from /proc."""

import os
import re
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gputally.common.values import Address
from gputally.sources.small_files import names_in, text_of

OWN_NETWORK = Path("/proc/self/net")  # ours, wherever the host's /proc is mounted

_LISTENER = re.compile(
    r"\s*\d+: ([0-9A-F]{8}|[0-9A-F]{32}):([0-9A-F]{4}) \S+ 0A \S+ \S+ \S+ +(\d{1,10}) +\S+ (\d{1,20})\b",
    re.ASCII,
)
_OWN_ADDRESS = re.compile(r"\|-- ([0-9.]{7,15})\n\s+/32 host LOCAL")


class Listener(NamedTuple):
    address: Address
    uid: int
    inode: int  # unique across network namespaces


def parse_listeners(rows: Iterable[str]) -> list[Listener]:
    """Parse the listeners in /proc/net/tcp.

    The kernel lists them first, so the connections are never read.
    """
    listeners = []
    for row in rows:
        if not (found := _LISTENER.match(row)):
            break
        words = (found[1][start : start + 8] for start in range(0, len(found[1]), 8))
        packed = b"".join(int(word, 16).to_bytes(4, sys.byteorder) for word in words)
        host = socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)
        address = Address(host.removeprefix("::ffff:") if "." in host else host, int(found[2], 16))
        listeners.append(Listener(address, int(found[3]), int(found[4])))
    return listeners


def read_listeners(network: Path) -> list[Listener]:
    """The listeners in a process's `net` folder, IPv4 first."""
    listeners = []
    for table in ("tcp", "tcp6"):
        with suppress(OSError), (network / table).open(errors="replace") as rows:
            rows.readline()
            listeners += parse_listeners(rows)
    return listeners


def socket_inodes(process: Path) -> set[int] | None:
    """The inodes of a process's sockets, or None if we may not see its descriptors."""
    links = []
    for name in names_in(process / "fd"):
        with suppress(OSError):
            links.append(os.readlink(f"{process}/fd/{name}"))
    return {int(link[8:-1]) for link in links if link.startswith("socket:[")} if links else None


def own_addresses(network: Path) -> set[str]:
    """The IPv4 addresses of a network namespace, but for loopback."""
    found = _OWN_ADDRESS.findall(text_of(network / "fib_trie"))
    return {address for address in found if not address.startswith("127.")}


def takes_ipv4(port: int) -> bool:
    """Whether a listener on `::` also takes IPv4, which /proc does not say."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False
