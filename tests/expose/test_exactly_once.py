"""Exactly once: what Prometheus would count from the scrapes, across crashes and a failing disk."""

import errno
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gputally.common.errors import Failure
from gputally.expose.first_scrape import FirstScrapeZeros
from gputally.expose.metrics import render
from gputally.expose.saver import StateSaver
from gputally.expose.state import StateFile
from gputally.ledger.store import MetricStore
from gputally.series.gpus import GPU_POWER, OWNER_USED
from gputally.series.http import REQUEST_DURATION
from tests.rigs.scrapes import Scrape, increase

ADA = ("user", "ada", "H100")
HOUR = 3600


class Disk(StateFile):
    full = False

    def save(self, contents):
        if self.full:
            raise OSError(errno.ENOSPC, "No space left on device")
        super().save(contents)


class Process:
    """A store and its saver, following a source whose position is `events`."""

    def __init__(self, folder):
        self.disk, self.now, self.events, self.scrapes = Disk(folder), 0.0, 0, []
        self.restart()

    def restart(self):
        self.store = MetricStore(lambda: self.now, self.disk.load())
        self.saver = StateSaver(self.store, self.disk)

    def read(self):
        cursor = self.store.cursor("source", int)
        with self.store.transaction() as transaction:
            transaction.add(OWNER_USED, ADA, 0 if cursor is None else self.events - cursor)
            transaction.set_cursor("source", self.events)

    def scrape(self, server=None):
        self.scrapes.append(
            Scrape(render(self.saver.counters_to_serve(server) | self.store.gauges()).body.decode())
        )
        return self.scrapes[-1]

    def shown(self):
        return self.scrape().value("owner_used_seconds_total")


@pytest.fixture
def process(tmp_path):
    process = Process(tmp_path)
    process.read()
    return process


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["event", "event", "read", "scrape", "crash", "fill", "free"]), max_size=40))
def test_any_history_of_crashes_and_full_disks_counts_each_event_once(tmp_path_factory, steps):
    process = Process(tmp_path_factory.mktemp("state"))
    process.read()
    process.scrape()
    for step in [*steps, "free", "read", "scrape"]:
        process.events += 7 * (step == "event")
        process.disk.full = step == "fill" or (process.disk.full and step != "free")
        if action := {"read": process.read, "scrape": process.scrape, "crash": process.restart}.get(step):
            action()
    assert increase(process.scrapes, "owner_used_seconds_total") == 7 * steps.count("event")


def test_a_new_counter_is_zero_in_its_first_scrape_and_true_from_the_next(process):
    process.events = 5
    process.read()
    assert process.shown() == 0
    process.restart()
    assert process.shown() == 5


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["event", "10.0.0.1", "10.0.0.2", None]), max_size=12))
def test_neither_an_ha_copy_nor_a_curl_takes_a_new_counters_zero_from_a_prometheus(tmp_path_factory, steps):
    process = Process(tmp_path_factory.mktemp("state"))
    seen = {"10.0.0.1": [], "10.0.0.2": [], None: []}
    for step in [*seen, *steps, *seen, *seen]:
        if step == "event":
            with process.store.transaction() as transaction:
                transaction.add(OWNER_USED, ADA, 7)
        else:
            seen[step].append(process.scrape(step))
    # In the order taken, as one server with two addresses sees them.
    either = [scrape for scrape in process.scrapes if scrape not in seen[None]]
    for scrapes in (seen["10.0.0.1"], seen["10.0.0.2"], either):
        assert increase(scrapes, "owner_used_seconds_total") == 7 * steps.count("event")


def test_a_prometheus_that_has_gone_holds_no_counter_at_zero_for_long():
    store, audience = MetricStore(lambda: 0), FirstScrapeZeros()
    audience.view(store.snapshot(), "gone", now=0)
    with store.transaction() as transaction:
        transaction.add(OWNER_USED, ADA, 7)
    shown = []
    for now in (15, 30, 165):
        store.mark_served(scrape := store.snapshot())
        shown.append(audience.view(scrape, "here", now)[OWNER_USED][ADA])
    assert shown == [0, 0, 7]


def test_an_exporter_that_ran_unscraped_for_days_does_not_pour_them_into_one_interval(process):
    process.now, process.events = 3 * HOUR, 9000
    process.read()
    assert process.shown() == 9000


def test_counters_are_absent_while_they_cannot_be_saved_and_the_zero_waits(process):
    process.events, process.disk.full = 5, True
    process.read()
    assert process.shown() is None
    assert "no space left" in str(process.saver.health.findings()[0])
    process.disk.full = False
    assert [process.shown(), process.shown()] == [0, 5]


def test_a_counter_stays_25_hours_of_running_time(process):
    process.now = 24.9 * HOUR
    assert process.shown() == 0
    process.now += 1000 * HOUR  # down
    process.restart()
    assert process.shown() == 0
    process.now += 0.2 * HOUR
    assert process.shown() is None


@pytest.mark.parametrize("amount", [-1, float("nan"), float("inf")])
def test_an_entry_with_an_impossible_amount_changes_nothing(process, amount):
    def enter():
        with process.store.transaction() as transaction:
            transaction.add(OWNER_USED, ADA, 1)
            transaction.set_cursor("source", 99)
            transaction.add(OWNER_USED, ADA, amount)

    with pytest.raises(ValueError, match="cannot grow"):
        enter()
    assert (process.store.values(OWNER_USED), process.store.cursor("source", int)) == ({ADA: 0}, 0)


def test_gauges_vanish_when_they_are_not_renewed(process):
    process.store.set_gauges("gpu", [(GPU_POWER, ("0", "u", 'a "b"\\'), 70)], seconds=3)
    assert process.scrape().value("gpu_power_watts", gpu_model='a "b"\\') == 70
    process.now = 3.1
    assert process.scrape().value("gpu_power_watts") is None


def test_a_histogram_is_cumulative_and_survives_a_restart(process):
    counts = [2, *[0] * (len(REQUEST_DURATION.buckets) - 1), 1]
    for _ in range(2):
        with process.store.transaction() as transaction:
            transaction.observe(REQUEST_DURATION, ("chat", "/"), counts, 1000)
        process.scrape()
        process.restart()
    scrape = process.scrape()
    buckets = [sample.value for sample in scrape.samples("http_request_duration_seconds_bucket")]
    assert buckets == [4] * len(REQUEST_DURATION.buckets) + [6]
    assert scrape.value("http_request_duration_seconds_count") == 6
    assert scrape.value("http_request_duration_seconds_sum") == 2000


@settings(max_examples=60)
@given(st.data())
def test_a_damaged_file_is_set_aside_and_nothing_counts_twice(tmp_path_factory, data):
    process = Process(tmp_path_factory.mktemp("state"))
    process.read()
    process.scrape()
    process.events = 5678
    process.read()
    process.scrape()
    whole = process.disk.path.read_bytes()
    start = data.draw(st.integers(whole.index(b"crc32"), len(whole) - 1))
    damaged = whole[:start] + data.draw(
        st.sampled_from([b"", bytes([whole[start] ^ 1]) + whole[start + 1 :]])
    )
    process.disk.path.write_bytes(damaged)
    process.restart()
    process.read()
    process.scrape()
    process.scrape()
    assert increase(process.scrapes, "owner_used_seconds_total") == 5678
    assert [path.read_bytes() for path in process.disk.path.parent.glob("state.damaged-*")] == [damaged]


def test_a_newer_format_is_refused_and_left_untouched(tmp_path):
    text = json.dumps({"format_version": 2, "anything": []})
    (tmp_path / "state.json").write_text(text)
    with pytest.raises(Failure, match="format 2, which is newer"):
        StateFile(tmp_path).load()
    assert (tmp_path / "state.json").read_text() == text
