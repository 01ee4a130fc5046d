"""Discovers this host's LLM servers, from its processes and the sockets that they listen on."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gputally.common.network import WILDCARDS
from gputally.common.values import Address
from gputally.sources.llm.engine import Command
from gputally.sources.llm.lifetimes import Lifetime, lifetime_at_start, lifetime_now
from gputally.sources.llm.processes import Forward, ProcessTable, Program, Swapper, read_stat
from gputally.sources.llm.sockets import (
    OWN_NETWORK,
    Listener,
    own_addresses,
    read_listeners,
    socket_inodes,
    takes_ipv4,
)
from gputally.sources.owners.processes import ancestors, read_status
from gputally.sources.small_files import text_of


class LocalServer(NamedTuple):
    """An LLM server that runs on this host."""

    identity: str  # of its process, unique across reboots
    engine: str
    command: Command
    root: int  # the pid at the top of its processes
    sockets: tuple[Address, ...]  # in our network namespace, the best first; a host may be a wildcard
    inside: tuple[Address, ...] = ()  # in a container's own network
    workers: dict[int, Command] = {}  # noqa: RUF012 - never changed
    lifetime: Lifetime = Lifetime.BY_HAND


class _Location(NamedTuple):
    """Where a server listens. The fields are those of `LocalServer`."""

    root: int
    sockets: tuple[Address, ...]
    inside: tuple[Address, ...]
    lifetime: Lifetime = Lifetime.BY_HAND


class Discovery:
    def __init__(self, procfs: Path) -> None:
        self._procfs = procfs
        self._table = ProcessTable(procfs)
        self._boot = text_of("/proc/sys/kernel/random/boot_id")
        self._locations: dict[tuple[int, int], _Location] = {}  # by pid and start
        # From the last scan: other users' servers whose port was not found. It may be in their environment.
        self.hidden: list[LocalServer] = []

    def servers(self) -> list[LocalServer]:
        """Scan the processes, and return the servers that listen. May block. Raises OSError."""
        found = self._table.scan()
        programs = {item.pid: item for item in found if isinstance(item, Program)}
        forwards = [item for item in found if isinstance(item, Forward)]
        swappers = {item.pid for item in found if isinstance(item, Swapper)}
        ours = functools.cache(lambda: read_listeners(OWN_NETWORK))
        workers: dict[int, dict[int, Command]] = {}
        locations, hidden = {}, []
        for pid, program in programs.items():
            key = pid, program.started
            if key in self._locations:
                locations[key] = self._locations[key]
            elif above := [parent for parent in ancestors(self._procfs, pid) if parent in programs]:
                workers.setdefault(above[-1], {})[pid] = program.command
            elif location := self._locate(program, ours):
                locations[key] = location._replace(lifetime=lifetime_at_start(self._procfs, pid, swappers))
            elif program.command.port and socket_inodes(self._procfs / str(pid)) is None:
                hidden.append(self._server(program, _Location(pid, (), ()), {}))
        for key, location in locations.items():
            if location.inside and not location.sockets:
                locations[key] = location._replace(
                    sockets=tuple(self._published(location.inside, forwards, ours))
                )
        self._locations, self.hidden = locations, hidden
        return [
            self._server(programs[pid], location, workers.get(pid, {}))
            for (pid, _), location in locations.items()
        ]

    def _server(self, program: Program, location: _Location, workers: dict[int, Command]) -> LocalServer:
        identity = f"{self._boot}/{program.pid}/{program.started}"
        root, sockets, inside, lifetime = location
        return LocalServer(
            identity,
            program.engine.name,
            program.command,
            root,
            sockets,
            inside,
            workers,
            lifetime_now(program, lifetime),
        )

    def _locate(self, program: Program, ours: Callable[[], list[Listener]]) -> _Location | None:
        """Where a program listens, or None if it does not yet."""
        command = program.command
        if command.port is None:
            return None
        listeners = self._listeners(program.pid, command.port, ours, any_port=command.any_port)
        if not listeners and command.or_port:
            listeners = self._listeners(program.pid, command.or_port, ours)
        if not listeners:
            return None
        root = self._launcher(program) or program.pid
        if listeners[0] in ours():
            return _Location(root, _sockets(listeners, ours()), ())
        # It is in another network namespace, where its port number means nothing in ours.
        hosts = own_addresses(self._procfs / str(program.pid) / "net")
        inside = {
            Address(host, listener.address.port)
            for listener in listeners
            for host in hosts
            if listener.address.host in (host, *WILDCARDS)
        }
        return _Location(root, (), tuple(sorted(inside)))

    def _listeners(
        self, pid: int, port: int, ours: Callable[[], list[Listener]], *, any_port: bool = False
    ) -> list[Listener]:
        process = self._procfs / str(pid)
        inodes = socket_inodes(process)
        if inodes is None:  # we may not see its descriptors, so match by user and port
            status = read_status(self._procfs, pid)
            theirs = read_listeners(process / "net")
            return [item for item in theirs if status and (item.uid, item.address.port) == (status.uid, port)]
        if not inodes:
            return []
        own = [item for item in ours() if item.inode in inodes]
        own = own or [item for item in read_listeners(process / "net") if item.inode in inodes]
        if any_port and len({item.address.port for item in own}) == 1:
            return own
        return [item for item in own if item.address.port == port]

    def _published(
        self, inside: Sequence[Address], forwards: Sequence[Forward], ours: Callable[[], list[Listener]]
    ) -> Iterator[Address]:
        """The host's addresses that Docker forwards to a server in a container."""
        for forward in forwards:
            if forward.to in inside:
                listeners = self._listeners(forward.pid, forward.port, ours)
                yield from _sockets([listener for listener in listeners if listener in ours()], ours())

    def _launcher(self, program: Program) -> int | None:
        """The pid of the program's launcher, for an engine that has one."""
        parent = next(ancestors(self._procfs, program.pid), None) if program.command.launcher else None
        stat = read_stat(self._procfs, parent) if parent else None
        return parent if stat and stat.name == program.command.launcher else None


def _sockets(listeners: Sequence[Listener], ours: Sequence[Listener]) -> tuple[Address, ...]:
    """The listeners' addresses, with IPv4 first if a listener on `::` takes that too."""
    sockets = [listener.address for listener in listeners]
    if sockets and sockets[0].host == "::":
        port = sockets[0].port
        alone = all(other.address.host == "::" for other in ours if other.address.port == port)
        if alone and takes_ipv4(port):
            sockets.insert(0, Address("0.0.0.0", port))
    return tuple(sockets)
