"""Days of fleets on several exporters, and of our own counters through reboots, on both real servers."""

import datetime
from unittest import mock

import numpy as np
import pytest

from gputally.config.report import ReportConfig
from gputally.query.connection import Connection
from gputally.query.period import Period
from gputally.reports.build import build_report
from gputally.usage.measure import measure
from tests.archive.sites import Site
from tests.rigs.cases import UTIL, allocatable, amd, card, pod, request, unfinished
from tests.rigs.exporters import Scraped
from tests.rigs.history import DAY, HOUR, Job, Node, scrapes, stored, utc
from tests.rigs.truths import by_owner, hours, one_day, summed

START = utc("2025-03-04")
END = START + DAY
BEGAN = START - 2 * HOUR


def at(hour):
    return START + hour * HOUR


def minutes(start=BEGAN, end=END + HOUR, **options):
    return scrapes(start + 7, end, 60, **options)


def held(name, gpus, owner="ml", count=None, kind="user", **options):
    jobs = [
        Job(owner, gpu, 0, END + 9 * DAY, use=0.5, kind=kind)
        for gpu in range(gpus if count is None else count)
    ]
    return Node(name, gpus=gpus, jobs=jobs, **options)


def steady(series, times=None, **labels):
    return [
        stored(name, own | labels, minutes() if times is None else times, value)
        for name, own, value in series
    ]


def dcgm(node, times, *, down=(), **target):
    """With `up`, which is 0 while it is down."""
    target = {"job": "dcgm"} | target
    answers = ~np.any([(times >= start) & (times < end) for start, end in down] or [times < 0], axis=0)
    yield stored("up", target | {"instance": f"{node.name}:9400"}, times, answers)
    yield from Scraped(node, times[answers], target).dcgm()


def relabelled(series, **changes):
    """Each change maps a label's old values to its new ones."""
    for one in series:
        new = {
            label: values[one.labels[label]]
            for label, values in changes.items()
            if one.labels.get(label) in values
        }
        yield one._replace(labels=one.labels | new)


def lingering(series, until):
    """Our counters stay where they were, once their card has another number or has left."""
    for one in series:
        later = minutes(one.times[-1] + 53, until)
        yield one._replace(
            times=np.append(one.times, later), values=np.append(one.values, 0 * later + one.values[-1])
        )


def rebooted():
    """Down from 06:00 to 06:05, after which card 0 of 8 is gone and the others have new numbers."""
    before, after = Node("n1", gpus=8), Node("n1", gpus=7)
    old = before.series(minutes(end=at(6)), began=BEGAN)
    back = minutes(at(6) + 300)
    yield from (
        one._replace(
            times=np.append(one.times, back), values=np.append(one.values, 0 * back + one.values[-1])
        )
        for one in old
    )
    yield from relabelled(
        after.series(back), uuid={after.uuid(gpu): before.uuid(gpu + 1) for gpu in range(7)}
    )


def moved():
    """`ml` holds seven cards on each of two nodes, and a free card goes from one to the other at noon."""
    first, second, spare = held("n1", 7), held("n2", 7), Node("spare", gpus=1)
    yield from (one for node in (first, second) for one in node.series(minutes()))
    yield from lingering(
        relabelled(spare.series(minutes(end=at(12)), instance="n1:10476"), gpu={0: 7}), END + HOUR
    )
    yield from relabelled(spare.series(minutes(at(12)), instance="n2:10476"), gpu={0: 7})


def cloned():
    for name, owner in ("vm1", "alice"), ("vm2", "bob"):
        yield from held(name, 1, owner).series(minutes())
        builder = {
            "job": "gputally",
            "instance": f"{name}:10476",
            "gpu": 0,
            "uuid": "GPU-builder",
            "gpu_model": "L4",
        }
        yield stored("gputally_gpu_observed_seconds_total", builder, minutes(), 250)


def rolled_back(*, with_gpu):
    """At noon a state comes back in which 2,000 tokens were counted, and 10 more follow."""
    times, target = minutes(), {"job": "gputally", "instance": "vm:10476"}
    server = target | {"pool": "p", "backend": "b", "engine": "llama.cpp", "model": "m"}
    tokens = np.where(times < at(12), 5000, np.where(times < at(13), 2000, 2010))
    yield stored("gputally_llm_generated_tokens_total", server, times, tokens)
    if with_gpu:
        gpu = target | {"gpu": 0, "uuid": "GPU-vm", "gpu_model": "L4"}
        yield stored(
            "gputally_gpu_observed_seconds_total", gpu, times, times - np.where(times < at(12), BEGAN, at(6))
        )
        yield stored("gputally_gpu_allocated_seconds_total", gpu, times, np.where(times < at(12), 900, 200))


def autoscaled(render):
    """A new node each hour, which stays for three."""
    for hour in range(-3, 25):
        yield from render(held(f"node{hour + 3}", 1), minutes(at(hour) + 720, at(hour + 3) + 720))


def with_slurm_node():
    """Kubernetes' dcgm-exporter is down for six hours of the second day."""
    times = minutes(end=END + 2 * DAY + HOUR)
    for name in "k1", "k2":
        node = held(name, 8, kind="kubernetes")
        series = Scraped(node, times, {"job": "ksm"}).kubernetes()
        yield from (one for one in series if one.name.startswith("kube_"))
        yield from dcgm(node, times, down=[(at(30), at(36))])
    yield from steady(
        [card(UTIL, 100, gpu, UUID=f"GPU-s{gpu}", Hostname="s1", hpc_job=41) for gpu in (0, 1)],
        times,
        job="hpc",
    )


def nameless():
    """Our exporter knows alice, and not the pod on the other card, which dcgm-exporter names."""
    jobs = [Job("alice", 0, 0, END + HOUR, 0.5), Job("unknown", 1, 0, END + HOUR, 0.2, kind="unknown")]
    yield from Node("n1", gpus=2, jobs=jobs).series(minutes())
    yield from steady([card(UTIL, 50, UUID="GPU-n1-0"), card(UTIL, 20, 1, UUID="GPU-n1-1", **pod("b"))])


def lost():
    """A card stops answering at 18:00, and its exporter says so."""
    yield from Node("n1", gpus=1).series(minutes(), up=True)
    lost = Node("lost", gpus=1).series(minutes(end=at(18)), instance="n1:10476")
    yield from lingering(relabelled(lost, gpu={0: 1}), END + HOUR)
    yield stored("gputally_gpu_up", lost[0].labels | {"gpu": 1}, minutes(), minutes() < at(18))


def switched():
    node = held("n1", 8)
    yield from dcgm(node, minutes(end=at(48)))
    yield from node.series(minutes(at(48), at(121)), up=True)


def dead(render):
    """One of two nodes' exporters dies after the first day."""
    times = minutes(end=END + 9 * DAY + HOUR)[::2]
    yield from render(held("alive", 1), times, [])
    yield from render(held("dead", 1), times, [(END, END + 99 * DAY)])


def own(node, times, down=()):
    node.down = list(down)
    return node.series(times, up=True, markers=True)


def hot_and_cold():
    """600 W while `a` holds the card, and 60 W after. The counter is reset at 18:00."""
    times = minutes()
    joules = 600 * (np.minimum(times, at(12)) - BEGAN) + 60 * np.clip(times - at(12), 0, None)
    joules = np.where(times < at(18), joules, 60 * (times - at(18)))
    for labels, present in (pod("a"), times < at(12)), ({}, times >= at(12)):
        for name, values in (UTIL, 90 * bool(labels)), ("DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL", joules):
            yield stored(*card(name, 0, **labels)[:2], times, values, present=present)


FLEETS = {
    "two": lambda: [*dcgm(held("n1", 8), minutes()), *held("n2", 4).series(minutes())],
    "switched": switched,
    "slurm": with_slurm_node,
    "rebooted": rebooted,
    "moved": moved,
    "cloned": cloned,
    "rolled-back": lambda: rolled_back(with_gpu=True),
    "rolled-back-cpu": lambda: rolled_back(with_gpu=False),
    "narrowed": lambda: Node("n1", 2, [Job("a", 0, at(1), at(7)), Job("b", 1, at(1), at(7))]).series(
        minutes()
    ),
    "autoscaled-own": lambda: autoscaled(own),
    "autoscaled-dcgm": lambda: autoscaled(dcgm),
    "fixed": lambda: [one for name in "abc" for one in own(held(name, 1), minutes())],
    "dead-own": lambda: dead(own),
    "dead-dcgm": lambda: dead(lambda node, times, down: dcgm(node, times, down=down)),
    "lost": lost,
    "nameless": nameless,
    "exported": lambda: Scraped(
        Node("n1", 2, [Job("nlp", 0, at(2), at(8), kind="kubernetes")]), minutes()
    ).kubernetes(),
    "doubtful": lambda: steady(
        [allocatable(8, "n9"), request("a", 1, "n9"), unfinished("a"), card(UTIL, 50, Hostname="pod-x")]
    ),
    "amd-twice": lambda: [
        *steady([amd("gfx_activity", 50, 0, **pod("ml"))]),
        *held("ip", 1, gpu_model="AMD MI210").series(minutes()),
    ],
    "energy": hot_and_cold,
    "to-zero": lambda: [
        *dcgm(held("n1", 2), minutes(end=at(12))),
        stored("up", {"job": "prometheus"}, minutes(end=at(49)), 1),
    ],
    "server-down": lambda: dcgm(held("n1", 2), minutes(gaps=[(at(-1), at(2)), (at(21), at(26))])),
}


@pytest.fixture(scope="module")
def history():
    return [
        one._replace(labels=one.labels | {"cluster": name})
        for name, fleet in FLEETS.items()
        for one in fleet()
    ]


def day_of(client, cluster, start=START, narrowing="", **options):
    return one_day(client, start, selector=f'cluster="{cluster}",{narrowing}', **options)


def report_of(client, cluster, days, **options):
    period = Period(START, START + days * DAY)
    usage = measure(client, period, step=900, selector=f'cluster="{cluster}"', **options)
    return build_report(usage, period, 900, ReportConfig())


def test_gpus_on_two_exporters_add_up(client):
    usage = day_of(client, "two")

    assert hours(usage) == pytest.approx((288, 288, 144, 0))
    assert (usage.source, usage.sources) == ("dcgm", pytest.approx({"gputally": 96, "dcgm": 192}))
    assert (usage.expected_gpu_hours, usage.warnings) == (pytest.approx(288), [])


def test_a_fleet_that_changes_its_exporter_keeps_all_its_days(client):
    report = report_of(client, "switched", 5)

    assert (report.totals["observed_gpu_hours"], report.totals["coverage"]) == pytest.approx(
        (960, 1), rel=1e-4
    )
    assert (report.source, report.warnings) == ("gputally", [])


def test_what_is_held_while_only_the_scheduler_answers_is_unmeasured(client):
    report, alone = report_of(client, "slurm", 3), day_of(client, "slurm", END)

    figures = [report.totals[f"{part}_gpu_hours"] for part in ("observed", "unmeasured", "used")]
    assert figures == pytest.approx([1296, 96, (1152 - 96) / 2 + 144])
    assert hours(alone) == pytest.approx((432, 432, (384 - 96) / 2 + 48, 96))
    assert summed(alone.gpus, "unmeasured_gpu_hours") == pytest.approx(96)
    assert (report.totals["coverage"], report.warnings) == (1, [])


def test_the_source_kubernetes_has_the_use_of_its_own_nodes_alone(client):
    assert hours(day_of(client, "slurm", source="kubernetes")) == pytest.approx((384, 384, 192, 0))


def test_a_reboot_that_loses_a_card_and_renumbers_the_rest_loses_no_hours(client):
    usage = day_of(client, "rebooted")

    # The last 53 seconds before the reboot and the first 7 after it were never counted.
    assert hours(usage)[0] == pytest.approx(8 * (6 - 53 / HOUR) + 7 * (18 - 307 / HOUR))
    assert (len(usage.gpus), usage.totals[0].gpus_seen) == (8, 8)


def test_a_card_that_moves_leaves_each_node_its_owners(client):
    usage = day_of(client, "moved")

    assert by_owner(usage) == pytest.approx({"ml": 336})
    assert hours(usage)[0] == pytest.approx(360, abs=0.02)
    assert [(row.host, round(row.observed_gpu_hours)) for row in usage.gpus if "spare" in row.uuid] == [
        ("n1", 12),
        ("n2", 12),
    ]
    assert usage.totals[0].gpus_seen == 15


def test_machines_cloned_with_a_state_keep_their_own_hours(client):
    usage = day_of(client, "cloned")

    assert by_owner(usage) == pytest.approx({"alice": 24, "bob": 24})
    assert (hours(usage)[0], usage.expected_gpu_hours) == pytest.approx((48, 48))


@pytest.mark.parametrize("cluster", ["rolled-back", "rolled-back-cpu"])
def test_an_older_state_that_comes_back_is_not_counted_again(client, cluster):
    usage = day_of(client, cluster)

    assert summed(usage.models, "generated_tokens") == pytest.approx(10)
    assert not summed(usage.totals, "allocated_gpu_hours")


def test_a_selector_that_cannot_narrow_owners_is_warned_of_and_nothing_is_rescaled(client):
    usage = day_of(client, "narrowed", narrowing='gpu!="0"')

    assert (hours(usage)[1], by_owner(usage)) == (pytest.approx(6), pytest.approx({"a": 6, "b": 6}))
    assert "a selector on `gpu` cannot narrow them" in usage.warnings[0]
    assert "the owners' allocated time misses the total" in usage.warnings[1]
    assert "by 6.00 GPU-hours" in usage.warnings[1]


def test_a_selector_on_a_namespace_finds_it_under_its_exported_name(client):
    usage = day_of(client, "exported", narrowing='namespace="nlp"')

    assert [(row.gpu_model, row.allocated_gpu_hours) for row in usage.totals] == [
        ("NVIDIA H100 80GB HBM3", pytest.approx(6))
    ]
    assert (usage.expected_gpu_hours, usage.warnings) == (pytest.approx(6), [])


@pytest.mark.parametrize("source", ["auto", "dcgm"])
def test_an_export_with_such_a_selector_archives_the_day(client, tmp_path, source):
    selector = 'cluster="exported",namespace="nlp"'
    site = Site(tmp_path, client.address, now=END + HOUR, source=source, selector=selector)

    site.export()

    day = datetime.date(2025, 3, 4)
    assert site.report(day, day).totals["allocated_gpu_hours"] == pytest.approx(6)


@pytest.mark.parametrize("cluster", ["autoscaled-own", "autoscaled-dcgm"])
def test_an_autoscaled_fleet_with_no_scrape_missed_has_full_coverage(client, cluster):
    report = report_of(client, cluster, 1)

    # Our counters show nothing of the minute after a node's last scrape.
    assert report.totals["observed_gpu_hours"] == pytest.approx(72 - 24 / 60 * ("own" in cluster), rel=0.001)
    assert report.totals["allocated_gpu_hours"] == pytest.approx(report.totals["observed_gpu_hours"])
    assert [row["owner"] for row in report.rows["owners"]] == ["ml"]
    assert (report.totals["coverage"], report.warnings) == (1, [])


def test_an_autoscaled_fleet_takes_about_as_many_requests_as_a_fixed_one(client):
    def requests(cluster):
        with mock.patch.object(Connection, "ask", autospec=True, side_effect=Connection.ask) as ask:
            day_of(client, cluster, source="gputally")
        return ask.call_count

    assert requests("autoscaled-own") <= 1.5 * requests("fixed")


@pytest.mark.parametrize("cluster", ["dead-own", "dead-dcgm"])
def test_a_dead_exporter_lowers_the_coverage_on_every_day_and_its_host_is_named(client, cluster):
    report = report_of(client, cluster, 5)

    assert report.totals["coverage"] == pytest.approx(0.6, abs=0.001)
    assert [row["coverage"] for row in report.rows["days"]] == pytest.approx(
        [1, 0.5, 0.5, 0.5, 0.5], abs=0.002
    )
    (warning,) = report.warnings
    assert "dead" in warning
    assert "alive" not in warning


@pytest.mark.parametrize("cluster", ["dead-own", "dead-dcgm"])
def test_a_target_that_has_been_down_for_over_a_week_is_warned_of(client, cluster):
    usage = day_of(client, cluster, END + 8 * DAY)

    assert usage.expected_gpu_hours == pytest.approx(24)
    assert ["The GPU target dead:" in warning for warning in usage.warnings] == [True]


def test_a_card_that_its_exporter_has_lost_is_still_expected(client):
    assert day_of(client, "lost").missing_gpu_hours == pytest.approx({"n1": 6}, abs=0.02)


def test_a_fleet_that_scales_to_zero_is_not_expected(client):
    first, second = measure(client, Period(START, END + DAY), step=900, selector="cluster=to-zero")

    assert (first.expected_gpu_hours, second.expected_gpu_hours) == pytest.approx((24, 0))


def test_while_nothing_at_all_arrives_what_was_expected_stays_so(client):
    usage = day_of(client, "server-down")

    assert (hours(usage)[0], usage.missing_gpu_hours) == (38, pytest.approx({"n1": 10}))


def test_our_unknown_takes_the_name_that_a_device_exporter_gives(client):
    usage = day_of(client, "nameless")

    assert by_owner(usage) == pytest.approx({"alice": 24, "b": 24})
    assert by_owner(usage, "used_gpu_hours") == pytest.approx({"alice": 12, "b": 4.8})


def test_nodes_that_may_be_the_same_are_not_added_and_the_report_says_what_would_settle_it(client):
    usage = day_of(client, "doubtful")

    assert hours(usage)[:3] == pytest.approx((24, 24, 12))
    (warning,) = usage.warnings
    assert "168.00 GPU-hours more" in warning
    assert "the label `node`" in warning


def test_an_amd_node_that_two_exporters_may_know_by_different_names_is_warned_of(client):
    assert ["Our exporter on ip and AMD's on n1" in one for one in day_of(client, "amd-twice").warnings] == [
        True
    ]


def test_energy_follows_the_holder_and_survives_a_reset(client):
    usage = day_of(client, "energy")

    assert by_owner(usage, "energy_kwh") == pytest.approx({"a": 7.2}, rel=0.002)
    assert summed(usage.totals, "energy_kwh") == pytest.approx(7.92, rel=0.002)
