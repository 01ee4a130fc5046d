"""Finds the processes of LLM servers, llama-swap and docker-proxy, cheaply even among thousands."""

import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from gputally.common.values import Address
from gputally.sources.llm.engine import Command, Engine, option, with_settings
from gputally.sources.llm.engines import ENGINES, LLAMA_SWAP
from gputally.sources.small_files import read_users_file, text_of, whole_number

# A process can become a server by exec at any time, but an old one seldom does. So it is inspected again
# after a tenth of its age: every minute when it is 10 minutes old.
INSPECTIONS_PER_AGE = 10
MAX_SECONDS_UNSEEN = 300.0

_DOCKER_PROXY = "docker-proxy"
_NAMES = (_DOCKER_PROXY, LLAMA_SWAP.name, *(name for engine in ENGINES for name in engine.programs))
_VARIABLES = re.compile(
    r"(?:^|\0)(LLAMA_ARG_(?:PORT|API_PREFIX|SSL_CERT_FILE|SLEEP_IDLE_SECONDS)|OLLAMA_HOST|PORT)=([^\0]*)"
)
TICKS = os.sysconf("SC_CLK_TCK")


class Stat(NamedTuple):
    name: str
    started: int  # in ticks since boot


class Program(NamedTuple):
    """The process of a server, or of one of its workers."""

    pid: int
    started: int
    engine: Engine
    command: Command


class Forward(NamedTuple):
    """A port that Docker publishes."""

    pid: int
    port: int
    to: Address


class Swapper(NamedTuple):
    """A llama-swap process."""

    pid: int


class _Inspection(msgspec.Struct, gc=False):
    """What a process was found to be, and when to inspect it again."""

    again: float
    started: int
    found: Program | Forward | Swapper | None


class ProcessTable:
    def __init__(self, procfs: Path) -> None:
        self._procfs = procfs
        self._inspections: dict[str, _Inspection] = {}

    def scan(self) -> list[Program | Forward | Swapper]:
        """The matching processes. May block on a process that is stuck in the kernel. Raises OSError."""
        now = time.clock_gettime(time.CLOCK_BOOTTIME)
        before, inspections = self._inspections, {}
        for name in os.listdir(self._procfs):
            inspection = before.get(name)
            if inspection and inspection.found is None and now < inspection.again:
                inspections[name] = inspection
            elif inspection and inspection.found is None and self._has_unrelated_name(name):
                inspections[name], inspection.again = inspection, _next_inspection(inspection.started, now)
            elif (pid := whole_number(name)) and (stat := read_stat(self._procfs, pid)):
                fresh = (
                    inspection is not None and inspection.started == stat.started and now < inspection.again
                )
                inspections[name] = inspection if inspection and fresh else self._inspect(pid, stat, now)
        self._inspections = inspections
        return [inspection.found for inspection in inspections.values() if inspection.found]

    def _has_unrelated_name(self, pid: str) -> bool:
        """Whether the process's name rules it out, as most do. A name is cheaper to read than `stat`."""
        name = text_of(f"{self._procfs}/{pid}/comm", 16)
        return bool(name) and not name.startswith(_NAMES)

    def _inspect(self, pid: int, stat: Stat, now: float) -> _Inspection:
        again = _next_inspection(stat.started, now)
        if not stat.name.startswith(_NAMES):
            return _Inspection(again, stat.started, None)
        if stat.name == LLAMA_SWAP.name:
            return _Inspection(again, stat.started, Swapper(pid))
        words = text_of(f"{self._procfs}/{pid}/cmdline").split("\0")
        if stat.name == _DOCKER_PROXY:
            return _Inspection(again, stat.started, parse_forward(pid, words))
        for engine in ENGINES:
            if stat.name.startswith(engine.programs) and (command := engine.command(words, {})):
                environment = dict(_VARIABLES.findall(text_of(f"{self._procfs}/{pid}/environ")))
                if command.config_file:
                    words = with_settings(words, self._file_of(pid, command.config_file))
                command = engine.command(words, environment) or command
                return _Inspection(again, stat.started, Program(pid, stat.started, engine, command))
        return _Inspection(again, stat.started, None)

    def _file_of(self, pid: int, path: str) -> bytes:
        """Read a file by the path that a process has for it, which may be inside a container."""
        try:
            return read_users_file(f"{self._procfs}/{pid}/{'root' if path.startswith('/') else 'cwd'}/{path}")
        except OSError:
            return b""


def _next_inspection(started: int, now: float) -> float:
    return now + min((now - started / TICKS) / INSPECTIONS_PER_AGE, MAX_SECONDS_UNSEEN)


def parse_stat(text: str) -> Stat | None:
    """Parse /proc/PID/stat. None if it is invalid, or the process has ended."""
    head, _, tail = text.rpartition(") ")
    fields = tail.split(" ", 20)
    started = whole_number(fields[19]) if len(fields) > 19 and fields[0] not in ("Z", "X") else None
    return None if started is None else Stat(head.partition(" (")[2], started)


def read_stat(procfs: Path, pid: int) -> Stat | None:
    return parse_stat(text_of(f"{procfs}/{pid}/stat", 2048))


def parse_forward(pid: int, words: Sequence[str]) -> Forward | None:
    """Parse docker-proxy's command line."""
    port, inner = whole_number(option(words, "-host-port")), whole_number(option(words, "-container-port"))
    if option(words, "-proto") != "tcp" or not port or not inner:
        return None
    return Forward(pid, port, Address(option(words, "-container-ip"), inner))
