"""Known series, written into a real Prometheus or VictoriaMetrics, and our own counters of known truth.

    node = Node("gpu1", gpus=2, jobs=[Job("alice", gpu=0, start=day + 3600, end=day + 7200, use=0.5)])
    with Prometheus(folder) as server:
        write(server, node.series(scrapes(day - 600, day + DAY + 600)))
    node.truth(day, day + DAY).used  # 0.5 hours

Call `write` once for a Prometheus: it refuses samples that are an hour older than its newest.
"""

import datetime
import math
import struct
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputally.config.prometheus import PrometheusConfig
from gputally.query.client import Client
from tests.rigs.programs import Program, free_port, require
from tests.rigs.prometheus import Prometheus, instant
from tests.rigs.user import http

HOUR, DAY = 3600, 86400
STALE = np.frombuffer(struct.pack("<Q", 0x7FF0000000000002), dtype="<f8")[0]  # Prometheus' staleness marker


def utc(text):
    return datetime.datetime.fromisoformat(text).replace(tzinfo=datetime.UTC).timestamp()


def client_of(server):
    return Client(PrometheusConfig(url=server.url))


class HeadOnlyPrometheus(Prometheus):
    """It cuts no blocks, which for weeks of samples costs more than all the queries. It takes any order."""

    def __init__(self, folder):
        super().__init__(folder, flags=["--storage.tsdb.min-block-duration=10y"])


class VictoriaMetrics(Program):
    def __init__(self, folder, *, flags=()):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.written, self.months = 0, set()
        command = [
            require("victoria-metrics"),
            f"-storageDataPath={folder / 'data'}",
            "-retentionPeriod=100y",
            f"-httpListenAddr={address}",
            "-memory.allowedBytes=512MB",
            *flags,
        ]
        super().__init__(command, folder / "victoria-metrics.log")
        self.wait_until_ready(lambda: http.get(f"{self.url}/health", timeout=10).ok)

    def query(self, query, **parameters):
        return instant(self.url, query, nocache=1, **parameters)


class Stored(NamedTuple):
    name: str
    labels: dict
    times: np.ndarray  # Unix seconds, rising
    values: np.ndarray


def scrapes(start, end, every=30, *, gaps=()):
    """Times from `start` to before `end`, but for those in any `(from, until)` of `gaps`."""
    times = np.arange(start, end, every, dtype=float)
    for since, until in gaps:
        times = times[(times < since) | (times >= until)]
    return times


def stored(name, labels, times, values, *, present=None, markers=False):
    """A series of a target that was scraped at `times`. `values` is an array, or one number.

    It is absent where `present` is false, and with `markers` it is marked stale at the first such scrape.
    """
    times = np.asarray(times, dtype=float)
    values = np.array(np.broadcast_to(values, times.shape), dtype=float)
    keep = np.ones(len(times), bool) if present is None else np.array(present)
    if markers:
        ended = np.append(False, keep[:-1] & ~keep[1:])
        values[ended] = STALE
        keep |= ended
    return Stored(name, labels, times[keep], values[keep])


def write(server, series):
    """Send the series by remote write, and return when they can be queried."""
    series = [one for one in series if len(one.times)]
    labels = [_labels(one) for one in series]
    start = min(one.times[0] for one in series)
    span = DAY if isinstance(server, VictoriaMetrics | HeadOnlyPrometheus) else HOUR - 60
    while start < math.inf:
        request, following = bytearray(), math.inf
        for one, encoded in zip(series, labels, strict=True):
            first, last = one.times.searchsorted((start, start + span))
            if first < last:
                request += _field(1, encoded + _samples(one.times[first:last], one.values[first:last]))
            if last < len(one.times):
                following = min(following, one.times[last])
            if len(request) > 8 << 20:
                _send(server, request)
        _send(server, request)
        start = following
    if isinstance(server, VictoriaMetrics):
        _settle(server, series)


def _settle(server, series):
    """VictoriaMetrics rounds samples again at each merge, so they stand still only in a month's one part."""
    for one in series:
        server.written += len(one.times)
        server.months.update(np.unique(one.times.astype("datetime64[s]").astype("datetime64[M]")))

    def total(prefix):
        lines = http.get(f"{server.url}/metrics", timeout=60).text.splitlines()
        return sum(float(line.split()[1]) for line in lines if line.startswith(prefix))

    def merged():
        waiting = total('vm_pending_rows{type="storage"}')
        if not waiting and total('vm_parts{type="storage') == len(server.months):
            return True
        http.get(f"{server.url}/internal/force_merge", timeout=120).raise_for_status()
        return False

    server.wait_until(
        lambda: total("vm_rows_added_to_storage_total") >= server.written, "the samples to be stored"
    )
    http.get(f"{server.url}/internal/force_flush", timeout=120).raise_for_status()
    server.wait_until(merged, "one part for each month")


def _send(server, request):
    if request:
        # Snappy allows a block that is one literal, so nothing need be compressed.
        body = _varint(len(request)) + b"\xfc" + struct.pack("<I", len(request) - 1) + request
        headers = {"Content-Encoding": "snappy", "Content-Type": "application/x-protobuf"}
        reply = http.post(f"{server.url}/api/v1/write", data=bytes(body), headers=headers, timeout=240)
        assert reply.ok, reply.text
        request.clear()


def _labels(series):
    labels = sorted({"__name__": series.name, **series.labels}.items())
    pairs = (
        _field(1, name.encode()) + _field(2, str(value).encode()) for name, value in labels if value != ""
    )
    return b"".join(_field(1, pair) for pair in pairs)


def _samples(times, values):
    """Protobuf, 18 bytes a sample: any time in milliseconds from 1971 to 2109 takes six."""
    rows = np.empty((len(times), 18), np.uint8)
    rows[:, :3], rows[:, 11] = (0x12, 16, 0x09), 0x10
    rows[:, 3:11] = np.ascontiguousarray(values, "<f8").view(np.uint8).reshape(-1, 8)
    rows[:, 12:] = np.round(times * 1000).astype(np.int64)[:, None] >> np.arange(0, 42, 7) & 0x7F | 0x80
    rows[:, 17] &= 0x7F
    return rows.tobytes()


def _field(number, payload):
    return bytes([number << 3 | 2]) + _varint(len(payload)) + payload


def _varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


class Job(NamedTuple):
    """One owner holds one GPU, alone. With a `model` it is an LLM server."""

    owner: str
    gpu: int
    start: float
    end: float
    use: float | None = 1.0  # None: the GPU gives no reading
    kind: str = "user"
    model: str = ""
    tokens_per_second: float = 0.0  # generated; it takes in twice as many


@dataclass
class Truth:
    """GPU-hours and kWh. Truths add up."""

    observed: float = 0.0
    allocated: float = 0.0
    used: float = 0.0
    unmeasured: float = 0.0
    energy: float = 0.0
    owners: dict = field(default_factory=dict)  # each name's own Truth

    def __add__(self, other):
        names = ("observed", "allocated", "used", "unmeasured", "energy")
        owners = {
            name: self.owners.get(name, Truth()) + other.owners.get(name, Truth())
            for name in self.owners | other.owners
        }
        return Truth(*(getattr(self, name) + getattr(other, name) for name in names), owners)


@dataclass
class Node:
    """A host with our exporter. Each GPU draws `watts` all the time."""

    name: str
    gpus: int = 8
    jobs: list = field(default_factory=list)
    gpu_model: str = "NVIDIA H100 80GB HBM3"
    watts: float = 300.0
    price: float | None = None
    down: list = field(default_factory=list)  # (from, until): the exporter did not run
    state_lost: list = field(default_factory=list)  # moments at which its counters began again from 0
    workloads: bool = False  # whether each job has counters of its own

    def uuid(self, gpu):
        return f"GPU-{self.name}-{gpu}"

    def truth(self, start, end):
        def hours(since, until):
            return float(self._ran(max(since, start), until, np.array([end]))[0]) / HOUR

        observed = self.gpus * hours(start, end)
        whole = Truth(observed=observed, energy=observed * self.watts / 1000)
        for job in self.jobs:
            if held := hours(job.start, job.end):
                times = {
                    "allocated": held,
                    "used": held * (job.use or 0),
                    "unmeasured": held * (job.use is None),
                }
                whole += Truth(**times, owners={job.owner: Truth(**times, energy=held * self.watts / 1000)})
        return whole

    def series(self, times, *, began=None, markers=False, up=False, **target):
        """What scrapes at `times` store, with `target` as further labels.

        The exporter `began` at the first of them, unless told. Copies must be told the same moment.
        """
        times = np.asarray(times, dtype=float)
        began = times[0] if began is None else began
        running = np.ones(len(times), bool)
        for since, until in self.down:
            running &= (times < since) | (times >= until)
        epochs = np.array([began, *self.state_lost])
        epoch = epochs[np.searchsorted(epochs, times, side="right") - 1]
        target = {"job": "gputally", "instance": f"{self.name}:10476", **target}
        found = [stored("up", target, times, running)] if up else []
        for (name, labels), spans in self._counters().items():
            values = sum(
                rate
                * (self._ran(max(since, began), until, times) - self._ran(max(since, began), until, epoch))
                for since, until, rate in spans
            )
            present = running & (times >= min(since for since, _, _ in spans))
            first = np.flatnonzero(present)[:1]
            if len(first) and first[0] > 0:  # a new counter is 0 in the first scrape that shows it
                values[first] = 0
            found.append(
                stored(
                    f"gputally_{name}_total",
                    dict(labels) | target,
                    times,
                    values,
                    present=present,
                    markers=markers,
                )
            )
        if self.price is not None:
            labels = {"gpu_model": self.gpu_model, "currency": "USD"} | target
            found.append(stored("gputally_gpu_price_per_hour", labels, times, self.price, present=running))
        return found

    def _counters(self):
        """Each counter's spans of steady growth: from, until, and how much a second."""
        counters = defaultdict(list)

        def grow(name, labels, since, until, rate):
            counters[name, tuple(labels.items())].append((since, until, rate))

        cards = [
            {"gpu": gpu, "uuid": self.uuid(gpu), "gpu_model": self.gpu_model} for gpu in range(self.gpus)
        ]
        for card in cards:
            rates = {"observed_seconds": 1, "energy_joules": self.watts}
            for name in (*rates, "allocated_seconds", "used_seconds", "unmeasured_seconds"):
                grow(f"gpu_{name}", card, 0, math.inf, rates.get(name, 0))
        for number, job in enumerate(self.jobs):
            owner = {"owner_kind": job.kind, "owner": job.owner, "gpu_model": self.gpu_model}
            server = {
                "pool": "default",
                "backend": "127.0.0.1:8080",
                "engine": "llama.cpp",
                "model": job.model,
            }
            span = job.start, job.end
            for name, rate in {"allocated": 1, "used": job.use or 0, "unmeasured": job.use is None}.items():
                grow(f"gpu_{name}_seconds", cards[job.gpu], *span, rate)
                grow(f"owner_{name}_seconds", owner, *span, rate)
                if self.workloads:
                    grow(
                        f"workload_{name}_seconds",
                        cards[job.gpu] | owner | {"workload": f"job {number}"},
                        *span,
                        rate,
                    )
                if job.model:
                    grow(f"llm_gpu_{name}_seconds", server | {"gpu_model": self.gpu_model}, *span, rate)
            grow("owner_energy_joules", owner, *span, self.watts)
            if job.model:
                grow("llm_energy_joules", server | {"gpu_model": self.gpu_model}, *span, self.watts)
                for prefix, labels in (("llm", server), ("pool", {"pool": "default"})):
                    grow(f"{prefix}_generated_tokens", labels, *span, job.tokens_per_second)
                    grow(f"{prefix}_prompt_tokens", labels, *span, 2 * job.tokens_per_second)
        return counters

    def _ran(self, since, until, times):
        """Seconds of a span in which the exporter ran, up to each of `times`."""

        def passed(start, end):
            return np.clip(times - start, 0, max(0, end - start))

        return passed(since, until) - sum(
            passed(max(since, start), min(until, end)) for start, end in self.down
        )
