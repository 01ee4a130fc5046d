"""The GPU collector, on readers of any vendor that misbehave on request."""

import threading
import time

import pytest

from gputally.collectors import Context
from gputally.collectors.gpu import GpuCollector
from gputally.collectors.gpu import holders as gpu_roster
from gputally.collectors.gpu import sampler as gpu_sampler
from gputally.common.errors import Failure, UsageFailure
from gputally.common.findings import Finding, Level
from gputally.config import Config
from gputally.config.convert import convert_section
from gputally.config.document import parse_document
from gputally.ledger.store import MetricStore
from gputally.series.gpus import GPU_OBSERVED, GPU_UP, OWNER_USED
from gputally.sources.gpu.readings import GpuProcess, GpuReading, LibraryMissing
from tests.rigs import gpu_ledger
from tests.rigs.programs import wait_until

BUSY = GpuReading(utilization=0.5, processes=(GpuProcess(pid=7), GpuProcess(pid=8, display=True)))


class Stub:
    """Gives or raises its `answer`, once `awake` is set."""

    def __init__(self, answer):
        self.answer, self.calls, self.awake = answer, 0, threading.Event()
        self.awake.set()

    def __call__(self):
        self.calls += 1
        self.awake.wait(120)
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


class Device:
    def __init__(self, index, reading=BUSY):
        self.identity, self.read = gpu_ledger.card(index, vendor="amd"), Stub(reading)


class Reader:
    name = "sysfs"

    def __init__(self, answer):
        self.discover, self.close = Stub(answer), Stub(None)


class Owners:
    name = "ann"

    def holders(self, pids):
        self.asked = set(pids)
        return dict.fromkeys(pids, gpu_ledger.user(self.name))

    def reservations(self, cards):
        return ()

    def findings(self):
        return ()

    def close(self):
        pass


class Rig:
    def __init__(self, *readers):
        self.store, self.owners, self.rounds = MetricStore(time.monotonic), Owners(), []
        context = Context(Config(), self.store, [self.rounds.append])
        self.warmed_up = context.warmed_up
        self.collector = GpuCollector(context, readers, self.owners)

    def until(self, condition):
        def met():
            self.findings = self.collector.collect()
            return condition()

        wait_until(met, every=0.01)

    def up(self):
        return {int(labels[0]): value for labels, value in self.store.gauges().get(GPU_UP, {}).items()}

    def observed(self, index):
        return sum(
            value for labels, value in self.store.values(GPU_OBSERVED).items() if labels[0] == str(index)
        )


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(gpu_sampler, "DISCOVERY_SECONDS", (0, 0))
    monkeypatch.setattr(gpu_sampler, "FIRST_DISCOVERY_SECONDS", 0.1)
    rigs = []
    yield lambda *readers: rigs.append(Rig(*readers)) or rigs[-1]
    for each in rigs:
        each.collector.close()


def test_a_host_without_gpus_says_so_once_and_still_tells_the_listeners(rig):
    rig = rig(Reader([]), Reader(LibraryMissing("no library")))
    rig.until(lambda: rig.findings)
    assert rig.findings == [Finding(Level.ABSENT, "gpu", "no GPU found")]
    assert rig.rounds[-1] == []


def test_each_round_tells_the_listeners_the_share_of_each_process_that_holds_a_card(rig):
    rig = rig(Reader([Device(0), Device(1)]))
    rig.until(lambda: rig.observed(0) and rig.observed(1))
    assert rig.findings == [Finding(Level.OK, "gpu", "2 x Test GPU through sysfs")]
    assert rig.owners.asked == {7}
    shares = [share for shares in rig.rounds for share in shares if share.gpu == "1"]
    assert {share.pid for share in shares} == {7}
    assert sum(share.used_seconds for share in shares) == pytest.approx(rig.observed(1) / 2)


def test_a_new_process_is_named_at_once_and_a_settled_one_is_still_followed(rig, monkeypatch):
    monkeypatch.setattr(gpu_roster, "SETTLED_SECONDS", 0.1)
    device = Device(0)
    rig = rig(Reader([device]))
    rig.until(lambda: rig.observed(0) > 0.3)
    rig.owners.name = "bob"
    rig.until(lambda: ("user", "bob", "Test GPU") in rig.store.values(OWNER_USED))
    device.read.answer = GpuReading(utilization=1, processes=(GpuProcess(pid=9),))
    rig.until(lambda: [share.pid for share in rig.rounds[-1]] == [9])
    assert {labels[1] for labels in rig.store.values(OWNER_USED)} == {"ann", "bob"}


def test_many_hung_cards_cost_only_themselves_and_one_thread_each(rig):
    """gpu-monitoring-tools 46, dcgm-exporter 164"""
    devices = [Device(index) for index in range(20)]
    rig, threads = rig(Reader(devices)), threading.active_count()
    rig.until(lambda: all(rig.observed(index) for index in range(20)))
    hung = devices[:19]
    for device in hung:
        device.read.awake.clear()
    rig.until(lambda: rig.up() == dict.fromkeys(range(19), 0) | {19: 1})
    calls, stuck_at, healthy = [device.read.calls for device in hung], rig.observed(0), rig.observed(19)
    rig.until(lambda: rig.observed(19) > healthy + 0.2 and threading.active_count() <= threads + 19 + 1)
    assert [device.read.calls for device in hung] == calls
    assert [finding.level for finding in rig.findings] == [Level.OK, Level.WARNING]

    woken_at = time.monotonic()
    for device in hung:
        device.read.awake.set()
    rig.until(lambda: all(rig.up().values()) and threading.active_count() <= threads + 1)
    assert rig.observed(0) - stuck_at <= time.monotonic() - woken_at


def test_a_read_that_is_slow_but_not_hung_loses_no_time(rig, monkeypatch):
    monkeypatch.setattr(gpu_sampler, "HUNG_SECONDS", 60)
    slow = Device(0)
    rig = rig(Reader([slow, Device(1)]))
    rig.until(lambda: rig.observed(0))
    slow.read.awake.clear()
    before = rig.observed(0)
    rig.collector.collect()
    assert rig.up()[0] == 1
    slow.read.awake.set()
    rig.until(lambda: len([shares for shares in rig.rounds[-2:] if len(shares) == 2]) == 2)
    assert rig.observed(0) - before >= 0.6  # the round that waited for it


def test_a_bug_in_one_cards_reader_costs_that_card_and_the_collector_is_down_only_with_all(rig):
    devices = [Device(0, ZeroDivisionError("oops")), Device(1)]
    rig = rig(Reader(devices))
    rig.until(lambda: rig.up() == {0: 0, 1: 1})
    assert rig.findings[1][:3] == (
        Level.WARNING,
        "GPU 0 (amd)",
        "failed unexpectedly (ZeroDivisionError: oops)",
    )
    devices[1].read.answer = Failure("it is lost", "reboot")
    rig.until(lambda: rig.up() == {0: 0, 1: 0})
    assert Finding(Level.FAILED, "GPU 1 (amd)", "it is lost", "reboot") in rig.findings


def test_a_reader_that_hangs_while_looking_for_cards_does_not_hold_up_another(rig, monkeypatch):
    monkeypatch.setattr(gpu_sampler, "DISCOVERY_HUNG_SECONDS", 0.5)
    stuck = Reader([Device(0)])
    stuck.discover.awake.clear()
    rig = rig(stuck, Reader([Device(1)]))
    rig.until(lambda: rig.observed(1) and len(rig.findings) == 2)
    assert (rig.findings[1].text, stuck.discover.calls) == ("the driver does not answer", 1)
    stuck.discover.awake.set()
    rig.until(lambda: rig.up() == {0: 1, 1: 1} and len(rig.findings) == 1)


def test_a_card_that_is_no_longer_listed_reads_down_until_it_is_back(rig):
    devices = [Device(0), Device(1)]
    reader = Reader(devices)
    rig = rig(reader)
    rig.until(lambda: rig.observed(1))
    reader.discover.answer = devices[:1]
    rig.until(lambda: rig.up() == {0: 1, 1: 0})
    reader.discover.answer = [devices[0], Device(1)]
    rig.until(lambda: rig.up() == {0: 1, 1: 1})


def test_a_card_that_two_readers_find_is_read_by_one(rig):
    first, second = Device(0), Device(0)
    rig = rig(Reader([first]), Reader([second]))
    rig.until(lambda: first.read.calls + second.read.calls > 5)
    assert 0 in (first.read.calls, second.read.calls)


def test_a_suspend_is_not_observed_though_the_monotonic_clock_hides_it(rig, monkeypatch):
    rig = rig(Reader([Device(0)]))
    rig.until(lambda: rig.observed(0))
    before, since_boot = rig.observed(0), time.clock_gettime
    monkeypatch.setattr(time, "clock_gettime", lambda clock: since_boot(clock) + 2)
    rig.collector.collect()
    assert rig.observed(0) == before
    rig.until(lambda: rig.observed(0) > before)


@pytest.mark.parametrize("interval", ["1ms", "2m"])
def test_an_interval_out_of_range_is_refused(interval, tmp_path):
    with pytest.raises(UsageFailure, match=r"gpus\.interval.*between 10ms and 1m"):
        convert_section(parse_document(f"gpus: {{interval: {interval}}}", "config.yml", tmp_path), Config)


def test_the_outputs_wait_for_a_driver_that_is_slow_to_list_its_cards(rig):
    reader, started = Reader([Device(0)]), threading.Event()
    listing = reader.discover
    reader.discover = lambda: started.wait(60) and listing()
    rig = rig(reader)
    rig.collector.collect()
    assert rig.warmed_up == set()
    started.set()
    rig.until(lambda: rig.warmed_up)
    assert (rig.warmed_up, rig.up()) == ({"gpu"}, {0: 1})
