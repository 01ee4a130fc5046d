"""The figures of the page, from the real ledger on a clock of the test's own."""

from collections import Counter

from gputally.collectors import Context
from gputally.config import Config
from gputally.expose.status.recent_requests import RecentRequests
from gputally.expose.status.this_box import this_box
from gputally.expose.status.view import BoxView, GpuView, Totals, each_gpu_once
from gputally.ledger.gpu.counters import GpuLedger, Observation
from gputally.ledger.store import MetricStore
from gputally.series.http import REQUESTS
from gputally.sources.gpu.readings import GpuIdentity, GpuProcess, GpuReading
from gputally.sources.owners.model import Holder, Owner


def test_gpus_that_work_2_seconds_in_every_5_never_count_as_held_and_idle(monkeypatch):
    second = 0
    monkeypatch.setattr("gputally.expose.status.this_box.time.time", lambda: 1.8e9 + second)
    context = Context(Config(), MetricStore(lambda: second))
    ledger = GpuLedger(context.store, context.config, lambda: 1.8e9 + second)
    holders = {gpu + 1: Holder(Owner("user", "alice"), "train") for gpu in range(14)}
    idle = Counter()
    for second in range(400):
        observations = [
            Observation(
                GpuIdentity(vendor="nvidia", index=gpu, uuid=f"GPU-{gpu + 1}", model="H100"),
                GpuReading(
                    utilization=float(gpu >= 7 and second % 5 < 2),
                    processes=(GpuProcess(pid=gpu + 1, memory_bytes=1 << 30),),
                ),
                second,
            )
            for gpu in range(14)
        ]
        ledger.record(observations, holders)
        if second:
            idle[Totals.of(this_box(context, [], RecentRequests(context)).gpus).idle] += 1
    assert idle == {7: 399}


def test_requests_are_those_of_the_last_five_minutes():
    second = 0
    context = Context(Config(), MetricStore(lambda: second))
    recent = RecentRequests(context, lambda: second)
    for second in range(0, 901, 15):
        with context.store.transaction() as transaction:
            transaction.add(REQUESTS, ("chat", "POST", "/completion", "200"), 15)
            transaction.add(REQUESTS, ("chat", "POST", "/completion", "500"), second in (300, 750))
        recent.collect()
    [view] = recent.views()
    assert (view.seconds, view.requests, view.client_errors, view.server_errors) == (300, 301, 0, 1)


def test_a_gpu_that_two_boxes_show_stays_where_it_answers_and_those_with_no_uuid_are_all_kept():
    def box(name, *uuids, up=True):
        return BoxView(name=name, gpus=[GpuView(number="0", uuid=uuid, model="", up=up) for uuid in uuids])

    boxes = [box("own", "GPU-A"), box("copy", "a"), box("old", "b", "c", up=False), box("new", "b")]
    kept = each_gpu_once([*boxes, box("bare", "", ""), box("zeros", "GPU-0000-0000"), box("servers")])
    assert {one.name: [gpu.uuid for gpu in one.gpus] for one in kept} == {
        "own": ["GPU-A"],
        "old": ["c"],
        "new": ["b"],
        "bare": ["", ""],
        "zeros": ["GPU-0000-0000"],
        "servers": [],
    }
