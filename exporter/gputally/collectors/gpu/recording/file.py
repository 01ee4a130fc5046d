"""The recording's format, which is JSON, and its reading and writing."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from gputally.common.errors import Failure, reason
from gputally.common.files import write_whole
from gputally.sources.gpu.nvml.tape import Answers
from gputally.sources.owners.model import Owner
from gputally.sources.small_files import read_start

MAX_BYTES = 32 << 20
MAX_ROUNDS = 600

SEPARATOR = "\t"  # no label has one

# The counters, by name and then by their labels, joined with SEPARATOR.
Totals = dict[str, dict[str, float]]


class Round(msgspec.Struct, frozen=True):
    """One reading of every card."""

    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e6)]  # since the first
    answers: Answers
    owners: dict[int, Owner]  # by pid


class Cgroup(msgspec.Struct, frozen=True):
    """The /proc/PID/cgroup of a process on a card."""

    text: str
    fields: list[str]  # those of a Placement that it gave before it was masked


class Recording(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal["gputally recording 1"]
    version: str  # of the gputally that made it
    results: list[str]  # the checks' lines
    totals: Totals  # what the ledger counted on the host
    cgroups: list[Cgroup]
    rounds: Annotated[list[Round], msgspec.Meta(min_length=1, max_length=MAX_ROUNDS)]


def write_recording(path: Path, recording: Recording) -> None:
    try:
        write_whole(path, msgspec.json.encode(recording) + b"\n")
    except OSError as error:
        raise Failure(
            f"Cannot write {path} ({reason(error)})", "name a file that this user can write"
        ) from None


def read_recording(path: Path) -> Recording:
    """Raises Failure for a file that is missing, too large or damaged."""
    fix = "make it again with `gputally check gpu --record`"
    try:
        data = read_start(path, MAX_BYTES + 1)
    except OSError as error:
        raise Failure(f"Cannot read {path} ({reason(error)})", "check its path") from None
    if len(data) > MAX_BYTES:
        raise Failure(f"{path} is over a recording's limit of {MAX_BYTES >> 20} MiB", fix)
    try:
        return msgspec.json.decode(data, type=Recording)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise Failure(f"{path} is damaged, or is not a recording ({reason(error)[:200]})", fix) from None
