"""A random fleet whose truth is known, and what any mix of exporters would store of it."""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tests.rigs.history import HOUR, stored, utc

MIDNIGHT = utc("2025-03-05")
START, END = MIDNIGHT - 1.5 * HOUR, MIDNIGHT + 1.5 * HOUR
FIRST, LAST = START - 900, END + 900  # of the scrapes
MODELS = {"nvidia": ("NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB"), "amd": ("AMD Instinct MI300X",)}
DCGM_NAMES = (
    ("DCGM_FI_DEV_GPU_UTIL", 100, "DCGM_FI_PROF_GR_ENGINE_ACTIVE"),
    ("DCGM_FI_DEV_GPU_UTIL_RATIO", 1, "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO"),
    ("dcgm_gpu_utilization", 100, "dcgm_fi_prof_gr_engine_active"),
)
SLOTS = 4  # of a time-sliced card


def within(times, *spans):
    inside = np.zeros(len(times), bool)
    for start, end in spans:
        inside |= (times >= start) & (times < end)
    return inside


class Seat(NamedTuple):
    """A card in a node, for a time in which the node runs without a reboot."""

    uuid: str
    gpu: int
    start: float
    end: float


class Run(NamedTuple):
    """A workload on one card, or on one of its parts."""

    owner: str
    name: str
    seat: Seat
    part: int
    size: float
    start: float
    end: float
    use: float  # of what it holds


@dataclass
class Host:
    name: str
    vendor: str
    gpu_model: str
    kind: str  # of its owners
    mode: str  # whole, mig or sliced
    start: float
    end: float
    reboots: list = field(default_factory=list)
    seats: list = field(default_factory=list)
    runs: list = field(default_factory=list)

    @property
    def parts(self):
        return {"whole": (1,), "mig": (3 / 7, 4 / 7), "sliced": (1,)}[self.mode]


class Watch(NamedTuple):
    """One exporter of a host, as one server scrapes it."""

    exporter: str
    host: Host
    times: np.ndarray
    labels: dict
    outages: tuple
    variant: int

    @property
    def answers(self):
        return ~within(self.times, *self.outages, *self.host.reboots)

    def series(self, name, labels, values, *spans):
        present = self.answers & within(self.times, *spans)
        return stored(name, self.labels | labels, self.times, values, present=present)


class Fleet:
    """With `on_minutes`, everything happens on a whole minute, so that no scrape can miss when."""

    def __init__(self, seed, *, on_minutes):
        self.draw = draw = random.Random(seed)
        self._tick = 60 if on_minutes else 1
        self.interval = draw.choice((15, 30, 60))
        self.hosts = [self._host(number) for number in range(draw.randint(1, 3))]
        self._move_a_card()
        for host in self.hosts:
            for seat in host.seats:
                self._fill(host, seat)
        self.on_kubernetes = draw.random() < 0.6
        self.on_runai = draw.random() < 0.25
        self.watches = [watch for host in self.hosts for watch in self._watches(host)]

    def truth(self, start, end):
        """Hours: observed and missing, and each owner's allocated and used."""

        def hours(since, until):
            return max(0, min(until, end) - max(since, start)) / HOUR

        owners = defaultdict(lambda: np.zeros(2))
        for run in (run for host in self.hosts for run in host.runs):
            owners[run.owner] += hours(run.start, run.end) * run.size * np.array((1, run.use))
        observed = sum(hours(seat.start, seat.end) for host in self.hosts for seat in host.seats)
        missing = sum(
            hours(*reboot) * sum(seat.end == reboot[0] for seat in host.seats)
            for host in self.hosts
            for reboot in host.reboots
        )
        return observed, missing, dict(owners)

    def dormant(self, start, end):
        """The hours of runs that do nothing, but for the first half hour of each."""
        idle = (run for host in self.hosts for run in host.runs if not run.use)
        return sum(run.size * max(0, min(run.end, end) - max(run.start + 1800, start)) for run in idle) / HOUR

    def changes(self, owner=None):
        """How many GPUs' worth of starts and ends a scrape can misplace."""
        runs = [run for host in self.hosts for run in host.runs if owner in (None, run.owner)]
        return 2 * sum(run.size for run in runs) + 2 * sum(len(host.seats) for host in self.hosts) * (
            not owner
        )

    def series(self, further=()):
        found = [stored("up", {"job": "prometheus", "instance": "self"}, self._scrapes(FIRST, LAST), 1)]
        for watch in (*self.watches, *further):
            found += [
                stored("up", watch.labels, watch.times, watch.answers),
                *EXPORTERS[watch.exporter](watch),
            ]
        times = np.arange(FIRST + 11, LAST, self.interval, dtype=float)
        pods = [host for host in self.hosts if host.kind == "kubernetes"]
        if self.on_kubernetes:
            found += [one for host in pods for one in kube_state_metrics(host, times)]
        if self.on_runai:
            found += [
                one
                for host in pods
                if host.mode == "whole" and host.vendor == "nvidia"
                for one in runai(host, times)
            ]
        return found

    def second_exporters(self):
        """One more for each host, of another kind or another copy."""
        return [
            self._watch(host, self.draw.choice(self._able(host, named=False)), "second")
            for host in self.hosts
        ]

    def _moment(self, low, high):
        return self.draw.uniform(low, high) // self._tick * self._tick

    def _scrapes(self, start, end):
        times = np.arange(FIRST + self.draw.randrange(1, self.interval), LAST, self.interval, dtype=float)
        return times[within(times, (start, end))]

    def _host(self, number):
        draw = self.draw
        vendor = draw.choice(("nvidia", "nvidia", "amd"))
        kind = draw.choice(("kubernetes", "kubernetes", "slurm"))
        mode = draw.choice(("whole", "whole", "mig", "sliced")) if vendor == "nvidia" else "whole"
        start = self._moment(START + 600, START + HOUR) if draw.random() < 0.3 else FIRST
        end = self._moment(END - HOUR, END - 900) if draw.random() < 0.3 else LAST
        host = Host(f"node{number}", vendor, draw.choice(MODELS[vendor]), kind, mode, start, end)
        if draw.random() < 0.3:
            since = self._moment(MIDNIGHT - 1200, MIDNIGHT + 300)
            host.reboots.append((since, self._moment(since + 720, since + 1080)))
        uuids = [f"{draw.getrandbits(64):016x}" for _ in range(draw.randint(1, 3))]
        edges = [start, *(moment for reboot in host.reboots for moment in reboot), end]
        for since, until in zip(edges[::2], edges[1::2], strict=True):
            host.seats += [Seat(uuid, gpu, since, until) for gpu, uuid in enumerate(uuids)]
            uuids.reverse()  # a reboot may number the cards anew
        return host

    def _move_a_card(self):
        for old, new in pairwise(self.hosts):
            alike = (old.gpu_model, old.mode) == (new.gpu_model, new.mode) and len(old.seats) > 1
            if alike and not old.reboots and not new.reboots and self.draw.random() < 0.7:
                moment, seat = self._moment(MIDNIGHT - 900, MIDNIGHT + 900), old.seats.pop()
                old.seats.append(seat._replace(end=moment))
                new.seats.append(Seat(seat.uuid, len(new.seats), moment, new.end))
                return

    def _fill(self, host, seat):
        draw = self.draw
        for part, size in enumerate(host.parts):
            since = seat.start
            while (
                since := self._moment(since + 60, since + 900) if draw.random() < 0.6 else since
            ) < seat.end - 120:
                until = min(seat.end, self._moment(since + 180, since + 1.5 * HOUR))
                sharers, use = (
                    draw.randint(1, 3) if host.mode == "sliced" else 1,
                    draw.choice((0, 0.3, 0.8, 1)),
                )
                for sharer in range(sharers):
                    name = f"{host.name[4:]}{len(host.runs):03}"
                    run = Run(
                        draw.choice("abc"), name, seat, part + sharer, size / sharers, since, until, use
                    )
                    host.runs.append(run)
                since = until

    def _able(self, host, *, named):
        if host.vendor == "amd":
            return ["gputally", "amd"]
        return ["gputally", "dcgm", *(() if named or host.mode != "whole" else ["nvidia-smi"])]

    def _watches(self, host):
        """One that sees all, and perhaps others that are down for a while."""
        yield self._watch(host, self.draw.choice(self._able(host, named=True)), "first")
        for name in ("b", "c")[: self.draw.randrange(3)]:
            since = self._moment(START, END - 1800)
            outage = (since, self._moment(since + 600, since + 1800))
            # Counters cannot say where in a gap the node was down.
            if any(start - 120 < outage[1] and outage[0] < end + 120 for start, end in host.reboots):
                continue
            if outage[0] < host.start + 60 < outage[1] + 120 and self._tick == 1:  # down before any answers
                continue
            yield self._watch(host, self.draw.choice(self._able(host, named=True)), name, [outage])

    def _watch(self, host, exporter, replica, outages=()):
        labels = {"job": exporter, "instance": f"{host.name}:9400", "replica": replica}
        variant = sum(map(ord, host.name + host.gpu_model + host.mode))
        return Watch(exporter, host, self._scrapes(host.start, host.end), labels, tuple(outages), variant)


def holder_labels(host, run, *, exported):
    if host.kind == "slurm":
        return {"hpc_job": run.name, "userid": run.owner, "job_id": run.name, "job_user": run.owner}
    prefix = "exported_" * exported
    return {f"{prefix}namespace": run.owner, f"{prefix}pod": run.name}


def shown(host, seat, part):
    """Each run on a card or one of its MIG instances with its times, and last when it is free."""
    runs = [run for run in host.runs if run.seat == seat and (host.mode != "mig" or run.part == part)]
    yield from ((run, [(run.start, run.end)]) for run in runs)
    edges = [
        seat.start,
        *(at for span in sorted({(run.start, run.end) for run in runs}) for at in span),
        seat.end,
    ]
    yield None, list(zip(edges[::2], edges[1::2], strict=True))


def merged(series):
    """A card that keeps its number through a reboot keeps its series."""
    same = defaultdict(list)
    for one in series:
        same[one.name, tuple(one.labels.items())].append(one)
    for parts in same.values():
        times, values = (np.concatenate([one[column] for one in parts]) for column in (2, 3))
        yield parts[0]._replace(times=np.sort(times), values=values[np.argsort(times)])


def dcgm(watch):
    host, (use, full, activity) = watch.host, DCGM_NAMES[watch.variant % 3]
    exported = watch.variant % 2
    for seat in host.seats:
        card = {
            "UUID": f"GPU-{seat.uuid}",
            "gpu": seat.gpu,
            "modelName": host.gpu_model,
            "Hostname": host.name,
        }
        card |= {"namespace": "gpu-operator", "pod": "dcgm-exporter-x"} if exported else {}
        for part, size in enumerate(host.parts):
            for run, spans in shown(host, seat, part):
                labels = card | (holder_labels(host, run, exported=exported) if run else {})
                if host.mode == "mig":
                    labels |= {"GPU_I_ID": part + 1, "GPU_I_PROFILE": f"{round(size * 7)}g.40gb"}
                    yield watch.series(activity, labels, run.use if run else 0, *spans)
                else:
                    labels |= {"vgpu": run.part} if run and host.mode == "sliced" else {}
                    yield watch.series(use, labels, run.use * full if run else 0, *spans)


def amd(watch):
    host = watch.host
    for seat in host.seats:
        card = {"serial_number": int(seat.uuid[:8], 16), "gpu_id": seat.gpu, "gpu_partition_id": 0}
        card |= {"card_series": host.gpu_model, "hostname": host.name}
        for run, spans in shown(host, seat, 0):
            labels = card | (holder_labels(host, run, exported=False) if run else {})
            name = ("", "amd_", "site_")[watch.variant % 3] + "gpu_gfx_activity"
            yield watch.series(name, labels, run.use * 100 if run else 0, *spans)


def nvidia_smi(watch):
    host = watch.host
    for seat in host.seats:
        card = {"uuid": seat.uuid}
        yield watch.series(
            "nvidia_smi_gpu_info", card | {"index": seat.gpu, "name": host.gpu_model}, 1, seat[2:]
        )
        for run, spans in shown(host, seat, 0):
            yield watch.series("nvidia_smi_utilization_gpu_ratio", card, run.use if run else 0, *spans)
            if run:
                yield watch.series("nvidia_smi_compute_app_info", card | {"pid": run.name}, 1, *spans)


def gputally(watch):
    """Its counters linger, also under a card's old number and after the card has left."""
    host, counters = watch.host, defaultdict(list)

    def grow(name, labels, start, end, rate):
        counters[name, tuple(labels.items())].append((start, end, rate))

    def card(seat):
        prefix = "GPU" if host.vendor == "nvidia" else "AMD"
        return {"gpu": seat.gpu, "uuid": f"{prefix}-{seat.uuid}", "gpu_model": host.gpu_model}

    for seat in host.seats:
        for part in ("observed", "allocated", "used", "unmeasured"):
            grow(f"gpu_{part}", card(seat), seat.start, seat.end, part == "observed")
    for run in host.runs:
        owner = {"owner_kind": host.kind, "owner": run.owner, "gpu_model": host.gpu_model}
        workload = (
            card(run.seat) | owner | {"workload": f"job {run.name}" if host.kind == "slurm" else run.name}
        )
        for part, rate in {"allocated": run.size, "used": run.size * run.use, "unmeasured": 0}.items():
            for name, labels in ("gpu", card(run.seat)), ("owner", owner), ("workload", workload):
                grow(f"{name}_{part}", labels, run.start, run.end, rate)
        last_active = watch.times if run.use else run.start
        yield watch.series(
            "gputally_gpu_holder_last_active_timestamp_seconds", workload, last_active, (run.start, run.end)
        )
    for (name, labels), spans in counters.items():
        values = sum(rate * np.clip(watch.times - start, 0, end - start) for start, end, rate in spans)
        one = watch.series(f"gputally_{name}_seconds_total", dict(labels), values, (min(spans)[0], LAST))
        if len(one.times) and watch.labels["replica"] == "first":
            one.values[0] = 0  # as a new counter is shown once
        yield one


EXPORTERS = {
    name: lambda watch, render=render: merged(render(watch))
    for name, render in {"dcgm": dcgm, "amd": amd, "nvidia-smi": nvidia_smi, "gputally": gputally}.items()
}


def kube_state_metrics(host, times):
    target = {"job": "kube-state-metrics", "instance": "ksm:8080"}

    def resource(size):
        return f"nvidia_com_mig_{round(size * 7)}g_40gb" if host.mode == "mig" else f"{host.vendor}_com_gpu"

    cards = sum(within(times, seat[2:]) for seat in host.seats) * (SLOTS if host.mode == "sliced" else 1)
    for size in host.parts:
        labels = target | {"node": host.name, "resource": resource(size)}
        yield stored(
            "kube_node_status_allocatable",
            labels,
            times,
            cards,
            present=within(times, (host.start, host.end)),
        )
    for run in host.runs:
        pod, kept = (
            target | {"namespace": run.owner, "pod": run.name},
            within(times, (run.start, run.end + 600)),
        )
        request = pod | {"node": host.name, "container": "main", "resource": resource(run.size)}
        yield stored("kube_pod_container_resource_requests", request, times, 1, present=kept)
        yield stored(
            "kube_pod_status_phase", pod | {"phase": "Succeeded"}, times, times >= run.end, present=kept
        )


def runai(host, times):
    node = {"job": "runai", "instance": "runai:8080", "node": host.name}
    cards = sum(within(times, seat[2:]) for seat in host.seats)
    yield stored("runai_allocated_gpu_count_per_node", node, times, 0)
    yield stored(
        "runai_gpu_count_per_node", node | {"modelName": host.gpu_model}, times, cards, present=cards > 0
    )
    for run in host.runs:
        pod = node | {"pod_name": run.name, "pod_namespace": run.owner, "project": run.owner}
        yield stored(
            "runai_allocated_gpu_count_per_pod", pod, times, 1, present=within(times, (run.start, run.end))
        )
