"""What the page is given of other exporters' series, from a real Prometheus with no rules."""

import pytest

from gputally.expose.status.view import Totals
from gputally.stack.boxes.read import read_boxes
from tests.rigs.exporters import Scraped
from tests.rigs.history import DAY, HeadOnlyPrometheus, Job, Node, client_of, scrapes, stored, utc, write

FIRST = utc("2026-01-01T12:00")
KINDS = ("dcgm", "kubernetes", "amd", "nvidia_smi", "runai_first", "runai_second", "runai_third", "own")
# Each case is further from the others than the week that is looked back.
NOW = {name: FIRST + 40 * DAY * place for place, name in enumerate((*KINDS, "dead", "both"))}


def node_at(now, name="n1"):
    """Of four GPUs, one works, one is idle, and one was left three minutes ago."""
    jobs = [
        Job("busy", 0, now - 3000, now + 999, use=0.5),
        Job("quiet", 1, now - 3000, now + 999, use=0),
        Job("gone", 2, now - 3000, now - 180),
    ]
    return Node(name, gpus=4, jobs=jobs, workloads=True)


def all_series():
    for kind in KINDS:
        node, times = node_at(NOW[kind]), scrapes(NOW[kind] - 1200, NOW[kind])
        yield from (
            node.series(times) if kind == "own" else getattr(Scraped(node, times, {"job": kind}), kind)()
        )
    now = NOW["dead"]
    for name, until in ("alive", now), ("dead", now - DAY):
        times = scrapes(until - 1200, until)
        yield from Scraped(node_at(until, name), times, {"job": "pods"}).dcgm()
    for instance, up in ("alive:9400", 1), ("dead:9400", 0), ("web:80", 0):
        yield stored("up", {"job": "pods", "instance": instance}, scrapes(now - 1200, now), up)
    node, times = node_at(NOW["both"]), scrapes(NOW["both"] - 1200, NOW["both"])
    yield from Scraped(node, times, {"job": "dcgm"}).dcgm()
    for replica in "ab":
        target = {"job": "ours", "instance": "10.0.0.1:10476", "replica": replica}
        yield stored("gputally_build_info", target, times, 1)
        for gpu in range(4):
            card = target | {"gpu": gpu, "uuid": node.uuid(gpu), "gpu_model": node.gpu_model}
            for name, value in ("info", 1), ("up", 1), ("utilization_ratio", 0):
                yield stored(f"gputally_gpu_{name}", card, times, value)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    with HeadOnlyPrometheus(tmp_path_factory.mktemp("prometheus")) as server, client_of(server) as client:
        write(server, all_series())
        yield lambda case: read_boxes(client, NOW[case])


@pytest.mark.parametrize("kind", KINDS)
def test_each_source_gives_the_host_its_gpus_and_those_who_hold_them_now(read, kind):
    boxes = read(kind).boxes
    gpus = [gpu for box in boxes for gpu in box.gpus]
    holders = [holder for part in (*boxes, *gpus) for holder in part.holders]
    assert [box.name.removesuffix(":10476") for box in boxes if box.gpus] == ["n1"]
    totals = Totals.of(gpus)
    assert (totals.gpus, totals.unknown, totals.held, totals.use) == pytest.approx((4, 0, 2, 0.5))
    assert sorted((holder.owner.removesuffix(".service"), holder.idle_for) for holder in holders) == [
        ("busy", ""),
        ("quiet", "over 5 minutes"),
    ]


def test_a_host_whose_exporter_died_yesterday_keeps_its_gpus_as_unknown(read):
    reply = read("dead")
    assert {box.name: (box.up, Totals.of(box.gpus)[:3]) for box in reply.boxes} == {
        "alive": (True, (4, 0, 2)),
        "dead": (False, (4, 4, None)),
    }
    assert reply.instances & {"alive:9400", "dead:9400", "web:80"} == {"alive:9400", "dead:9400"}


def test_gpus_that_our_exporter_and_another_show_through_two_replicas_are_there_once(read):
    assert [(box.name, len(box.gpus)) for box in read("both").boxes] == [("10.0.0.1:10476", 4)]
