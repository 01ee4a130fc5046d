"""A box with its GPUs, holders and servers, as the status page and `gputally top` show it.

It is also the JSON of `/status.json`, which other releases read: add fields with defaults, and rename none.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from gputally.common.findings import Finding, Level
from gputally.common.known import known_sum
from gputally.common.values import plain_uuid

# A holder that has worked within this time is between two bursts, and not idle.
IDLE_AFTER_SECONDS = 300
_UNITS = {"day": 86400, "hour": 3600, "minute": 60}
_WORKING_RATIO = 0.005  # less is shown as 0%


class HolderView(msgspec.Struct, kw_only=True):
    kind: str
    owner: str
    workload: str = ""
    reserved_only: bool = False
    gpus: float | None = None  # how many it has, where nothing says which
    memory_bytes: float | None = None
    utilization: float | None = None
    quiet_seconds: float | None = None  # since it last worked, or else took the GPU; None where unmeasured
    quiet_for_longer: bool = False  # whether `quiet_seconds` is only as far as was looked back
    has_worked: bool = True

    @property
    def name(self) -> str:
        """The owner and workload."""
        return self.owner if self.workload in ("", self.owner) else f"{self.owner} {self.workload}"

    @property
    def idle(self) -> bool:
        quiet = self.quiet_seconds
        return quiet is not None and (quiet >= IDLE_AFTER_SECONDS or not self.has_worked)

    @property
    def idle_for(self) -> str:
        """How long it has been idle, such as `5 days`. Empty while it is too short to matter."""
        if self.quiet_seconds is None or self.quiet_seconds < IDLE_AFTER_SECONDS:
            return ""
        counts = ((int(self.quiet_seconds // seconds), unit) for unit, seconds in _UNITS.items())
        time = next(f"{count} {unit}s" for count, unit in counts if count >= 2)
        return f"over {time}" if self.quiet_for_longer else time


class GpuView(msgspec.Struct, kw_only=True):
    """One GPU, or with no `number` all of a model that a scheduler counts on a node."""

    number: str
    uuid: str = ""
    model: str
    up: bool
    count: float = 1.0
    held: float | None = None  # how much of `count`; None where that is unknown
    utilization: float | None = None
    memory_bytes: float | None = None
    capacity_bytes: float | None = None
    celsius: float | None = None
    watts: float | None = None
    price_per_hour: float | None = None
    currency: str = ""
    troubles: list[str] = []
    holders: list[HolderView] = []
    serves: list[str] = []  # the LLMs on it

    @property
    def idle(self) -> bool | None:
        """Held, and by nobody who has worked lately. Unlike `state`, it does not change with each burst."""
        if self.held is None or (self.held and not self.holders):
            return None
        measured = [holder for holder in self.holders if holder.quiet_seconds is not None]
        if not self.held or not all(holder.idle for holder in measured):
            return False
        return True if len(measured) == len(self.holders) else None

    @property
    def state(self) -> str:
        """The word for the GPU's colour."""
        if not self.up:
            return "down"
        if not self.held:
            return "unknown" if self.held is None else "free"
        if self.utilization is None:
            return "unmeasured"
        return "used" if self.utilization >= _WORKING_RATIO else "idle"

    def unanswered(self) -> "GpuView":
        """The same GPU, with nothing known of it."""
        return GpuView(number=self.number, uuid=self.uuid, model=self.model, count=self.count, up=False)


class ServerView(msgspec.Struct, kw_only=True):
    name: str
    pool: str
    engine: str
    state: str
    models: list[str] = []  # those that are loaded
    gpus: list[str] = []  # by their numbers
    running: float | None = None
    waiting: float | None = None
    tokens_per_second: float | None = None  # generated


class RequestsView(msgspec.Struct, kw_only=True):
    """What nginx has logged for a pool in the last `seconds`."""

    pool: str
    seconds: float
    requests: float = 0.0
    client_errors: float = 0.0
    server_errors: float = 0.0

    def add(self, status: str, count: float) -> None:
        self.requests += count
        self.client_errors += count * status.startswith("4")
        self.server_errors += count * status.startswith("5")


class Problem(msgspec.Struct):
    """A finding that is a failure or a warning."""

    level: str
    subject: str
    text: str
    fix: str = ""


class BoxView(msgspec.Struct, kw_only=True):
    name: str
    up: bool = True
    instances: list[str] = []  # Prometheus' targets, without which nothing is known of it
    problems: list[Problem] = []
    gpus: list[GpuView]
    holders: list[HolderView] = []  # those that nothing ties to one of its GPUs
    servers: list[ServerView] = []
    requests: list[RequestsView] = []

    def unanswered(self) -> "BoxView":
        """The same box, with nothing known of it but which GPUs it had."""
        gpus = [gpu.unanswered() for gpu in self.gpus]
        return BoxView(name=self.name, up=False, instances=self.instances, gpus=gpus)


class OtherBoxes(NamedTuple):
    """What a collector named `boxes` gives the page, from its method `others`."""

    boxes: Sequence[BoxView] = ()
    at: float | None = None  # the Unix time of their figures
    reading: bool = False  # whether there are none yet, and some are on their way


class Totals(NamedTuple):
    """Counts of GPUs. A figure that no GPU gives is None."""

    gpus: float
    unknown: float  # neither held nor free
    held: float | None
    use: float | None
    idle: float | None
    idle_unknown: float  # held, with nothing to say whether they are idle
    watts: float | None

    @classmethod
    def of(cls, gpus: Sequence[GpuView]) -> "Totals":
        held = known_sum(gpu.held for gpu in gpus)
        idle = [(gpu.held, gpu.idle) for gpu in gpus if gpu.held]
        unjudged = sum(amount for amount, is_idle in idle if is_idle is None)
        return cls(
            gpus=sum(gpu.count for gpu in gpus),
            unknown=sum(gpu.count for gpu in gpus if gpu.held is None),
            held=held,
            use=known_sum(gpu.utilization and gpu.utilization * gpu.count for gpu in gpus),
            idle=None if held is None or 0 < unjudged >= held else sum(n for n, is_idle in idle if is_idle),
            idle_unknown=unjudged,
            watts=known_sum(gpu.watts for gpu in gpus),
        )


def problems_of(findings: Iterable[Finding]) -> list[Problem]:
    """The failures, then the warnings."""
    findings = list(findings)
    return [
        Problem(level.value, finding.subject, finding.text, finding.fix)
        for level in (Level.FAILED, Level.WARNING)
        for finding in findings
        if finding.level is level
    ]


def each_gpu_once(boxes: Sequence[BoxView]) -> list[BoxView]:
    """Keep each GPU on the first box where it answers. A box that this leaves with none is dropped."""
    keeper: dict[str, int] = {}
    for answering in (True, False):
        for place, box in enumerate(boxes):
            for gpu in box.gpus:
                if gpu.up is answering and (uuid := plain_uuid(gpu.uuid)):
                    keeper.setdefault(uuid, place)
    kept = []
    for place, box in enumerate(boxes):
        gpus = [gpu for gpu in box.gpus if keeper.get(plain_uuid(gpu.uuid), place) == place]
        if gpus or not box.gpus or not place:
            kept.append(msgspec.structs.replace(box, gpus=gpus))
    return kept


def by_numbers(name: str) -> list[tuple[str, int]]:
    """A sort key that puts `gpu2` before `gpu10`."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"([^0-9]*)([0-9]{0,18})", name)]
