"""Finds the processes on an AMD or Intel card, and their use of it, from the kernel's DRM clients."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from gputally.sources.gpu.desktop import CardProcess, hold_nothing, is_display_server
from gputally.sources.gpu.drm_descriptors import Descriptor, Descriptors
from gputally.sources.gpu.fdinfo import DrmClient, busiest_engine, busy_shares, never_backwards, parse_fdinfo
from gputally.sources.gpu.readings import GpuProcess
from gputally.sources.small_files import text_of

# Runtimes open every card to identify it. That takes up to this much memory, and does not count as holding.
OPENING_BYTES = 16 << 20

# These hold a copy of the display's descriptor.
_SEAT_MANAGERS = ("systemd", "systemd-logind", "elogind", "seatd")

Key = int | Descriptor  # the client's id, where the kernel gives one


class ClientUsage(NamedTuple):
    """A card's processes, and their totals."""

    processes: tuple[GpuProcess, ...]
    utilization: float | None  # this and `card_bytes` are None unless every process could be seen
    card_bytes: int | None


class DrmClients:
    """Reads one card's clients, and remembers their counters for the next reading."""

    def __init__(self, address: str, descriptors: Descriptors) -> None:
        self._address, self._descriptors = address, descriptors
        self._before: dict[Key, DrmClient] = {}
        self._read_at: float | None = None
        self._has_seat = False  # a seat manager has handed the card to a display server, whatever its name
        self._last: tuple[GpuProcess, ...] = ()

    def read(
        self, nodes: Collection[str], now: float, compute: Mapping[tuple[int, str | None], int]
    ) -> ClientUsage:
        """The card's use since the previous call.

        `nodes` are its names in /dev/dri. `compute` is the memory that fdinfo does not show, by pid and
        partition.
        """
        found = self._find(nodes)
        seconds = 0.0 if self._read_at is None else now - self._read_at
        shares = {
            key: busy_shares(self._before.get(key), client, seconds) for key, (_, client) in found.items()
        }
        self._before = {
            key: never_backwards(self._before.get(key), client) for key, (_, client) in found.items()
        }
        self._read_at = now
        held = [
            GpuProcess(pid=pid, memory_bytes=memory, instance=instance)
            for (pid, instance), memory in compute.items()
            if memory > OPENING_BYTES
        ]
        computing = {process.pid for process in held}  # their work bypasses fdinfo's counters
        others = [process for process in self._processes(found, shares) if process.pid not in computing]
        self._last = (*held, *others)
        if not self._descriptors.complete:
            return ClientUsage(self._last, None, None)
        sizes = [client.card_bytes for client in self._before.values() if client.card_bytes is not None]
        # Older kernels have no engine counters.
        counted = all(client.engines for client in self._before.values())
        return ClientUsage(
            self._last, busiest_engine(shares.values()) if counted else None, sum(sizes) if sizes else None
        )

    def remembered(self, nodes: Collection[str], utilization: float | None) -> tuple[GpuProcess, ...]:
        """The last reading's processes that still have the card open. Reading fdinfo would wake it."""
        pids = {each.pid for each in self._open(nodes)}
        self._last = tuple(replace(each, utilization=utilization) for each in self._last if each.pid in pids)
        return self._last

    def _processes(
        self, found: dict[Key, tuple[int, DrmClient]], shares: dict[Key, dict[str, float] | None]
    ) -> Iterator[GpuProcess]:
        keys_of: dict[int, list[Key]] = {}
        for key, (pid, _) in found.items():
            keys_of.setdefault(pid, []).append(key)
        commands = {pid: self._command(pid) for pid in keys_of}
        headless = not self._has_seat and not any(map(is_display_server, commands.values()))
        for pid, keys in keys_of.items():
            clients = [found[key][1] for key in keys]
            memory = _memory(clients)
            if memory is None or memory > OPENING_BYTES or any(client.has_worked for client in clients):
                counted = any(client.engines for client in clients)
                share = busiest_engine(shares[key] for key in keys) if counted else None
                computes = headless or any(client.has_computed for client in clients)
                draws = not computes or is_display_server(commands[pid])
                [display] = hold_nothing([CardProcess(commands[pid], draws, computes, memory, share)])
                yield GpuProcess(pid=pid, memory_bytes=memory, utilization=share, display=display)

    def _open(self, nodes: Collection[str]) -> list[Descriptor]:
        descriptors = self._descriptors
        return [
            each
            for each in descriptors.current()
            if (each.node in nodes or not nodes) and descriptors.still_open(each)
        ]

    def _find(self, nodes: Collection[str]) -> dict[Key, tuple[int, DrmClient]]:
        """Each client and its pid, once, although forks and `dup` copy its descriptor."""
        found: dict[Key, tuple[int, DrmClient]] = {}
        self._has_seat = False
        for descriptor in sorted(self._open(nodes)):
            text = text_of(f"{self._descriptors.procfs}/{descriptor.pid}/fdinfo/{descriptor.number}")
            client = parse_fdinfo(text)
            if client.address == self._address or (text and nodes and not client.address):
                key = descriptor if client.id is None else client.id
                if key not in found:
                    found[key] = descriptor.pid, client
                elif self._command(found[key][0]) in _SEAT_MANAGERS:
                    found[key], self._has_seat = (descriptor.pid, client), True
        return {key: entry for key, entry in found.items() if self._command(entry[0]) not in _SEAT_MANAGERS}

    def _command(self, pid: int) -> str:
        return text_of(f"{self._descriptors.procfs}/{pid}/comm", 64)


def _memory(clients: list[DrmClient]) -> int | None:
    """A process's memory on the card or, for integrated graphics, in the host's memory."""
    sizes = [
        part for client in clients for part in (client.card_bytes, client.host_bytes) if part is not None
    ]
    on_card = sum(client.card_bytes or 0 for client in clients)
    return (on_card if on_card > OPENING_BYTES else sum(sizes)) if sizes else None
