"""Days of our own counters, each in a cluster of its own, in both real servers."""

import datetime
from functools import cache
from unittest import mock

import numpy as np
import pytest

from gputally.query.connection import Connection
from gputally.query.period import Period
from gputally.rule_files import serving_queries
from gputally.usage.measure import MAX_HISTORY_SECONDS, NoData, measure, oldest_data
from tests.rigs.history import DAY, HOUR, Job, Node, scrapes, utc
from tests.rigs.truths import assert_true, by_owner, hours, jobs_of_all_lengths, one_day, row_at, summed

START = utc("2025-03-04")
END = START + DAY
BEGAN = START - 5 * HOUR
EXACT = 1e-6


def at(hour, seconds=0):
    return START + hour * HOUR + seconds


def steady(name, **options):
    return Node(name, gpus=2, jobs=[Job("alice", 0, BEGAN, END + 9 * DAY, use=0.5)], **options)


BUSY = Node("busy", gpus=4, jobs=jobs_of_all_lengths(BEGAN, END + HOUR, seed=1), price=2.5)
RESTARTED = Node(
    "restarted",
    gpus=5,
    jobs=[*jobs_of_all_lengths(BEGAN, END + HOUR, seed=2), Job("mig", 4, at(3), at(9), use=None)],
    down=[(at(2, 100), at(2, 140)), (at(7, 17), at(7, 200)), (at(15), at(17))],
    state_lost=[at(7, 200)],
)
LATE_OWNER = Node("late", gpus=1, jobs=[Job("bob", 0, at(23), at(26))])
SERVING = [
    Node(
        name,
        gpus=1,
        gpu_model=model,
        watts=watts,
        jobs=[Job("llm", 0, at(1), at(11), 0.5, "service", "qwen", 20)],
    )
    for name, model, watts in (("big", "H100", 500), ("small", "L4", 70))
]
NEW = Node("new", gpus=2, jobs=[Job("alice", 0, at(9, 4), at(9, 24), use=0.3)])


def spoiled(series):
    """Non-numbers, a leap and a dip, both on the grid's points and between them."""
    for one in series:
        if "seconds" in one.name:
            for hour, wrong in ((4, np.nan), (5, 1e15), (6, 0.0), (8, np.inf), (9, -5.0)):
                for moment in (at(hour), at(hour, 1000)):
                    one.values[np.searchsorted(one.times, moment, side="right") - 1] = wrong
    return series


@pytest.fixture(scope="module")
def history():
    def scraped(node, cluster, start=START - HOUR + 7, end=END + HOUR, every=30, gaps=(), **target):
        return node.series(scrapes(start, end, every, gaps=gaps), began=BEGAN, cluster=cluster, **target)

    changed_interval = np.append(scrapes(START - HOUR + 7, at(13), 15), scrapes(at(13, 7), END + HOUR, 60))
    return [
        *scraped(BUSY, "hard", end=at(12), gaps=[(at(5), at(7))]),
        *scraped(BUSY, "hard", start=at(12, 7), instance="10.0.0.9:10476", rack="new"),
        *scraped(BUSY, "hard", start=at(3, 19), end=at(6), replica="b"),
        *scraped(BUSY, "hard", start=at(18, 11), end=at(21), job="other", instance="busy.example:10476"),
        *spoiled(RESTARTED.series(changed_interval, began=BEGAN, cluster="hard", markers=True)),
        *scraped(
            steady("gap"), "gap", start=BEGAN, end=END + 5 * HOUR, gaps=[(at(-2), at(1)), (at(22), at(27))]
        ),
        *scraped(steady("gone"), "gone", start=BEGAN, end=END + 2 * HOUR, gaps=[(at(-3), at(25))]),
        *scraped(steady("moved"), "moved", start=BEGAN, end=at(-1)),
        *scraped(steady("moved"), "moved", start=at(2), instance="elsewhere:10476"),
        *scraped(steady("down", down=[(at(10), at(12))]), "down", markers=True),
        *scraped(LATE_OWNER, "late", end=END + 3 * HOUR, gaps=[(at(22, 3590), at(25))]),
        *(one for one in scraped(steady("lost"), "lost") if "owner" not in one.name),
        *scraped(steady("twice"), "twice", end=at(13), instance="old:10476"),
        *steady("twice").series(scrapes(at(11), END + HOUR), cluster="twice", instance="new:10476"),
        *(one for node in SERVING for one in scraped(node, "serving")),
        *scraped(SERVING[0], "serving", replica="b"),
        *(one for one in scraped(SERVING[0], "cpu") if "tokens" in one.name),
        *scraped(steady("aligned"), "aligned", start=BEGAN, end=END + 5 * HOUR, gaps=[(at(22, 1), at(25))]),
        *scraped(steady("rare"), "rare", start=BEGAN, every=1800),
        *scraped(steady("away"), "away", end=at(12), every=60),
        *scraped(steady("away"), "away", start=END + 8 * DAY, end=END + 8 * DAY + HOUR),
        *NEW.series(scrapes(at(9), at(9, 61), 1), cluster="new"),
    ]


@cache
def day_of(client, cluster, start=START, **options):
    return one_day(client, start, selector=f'cluster="{cluster}"', **options)


@pytest.mark.parametrize("step", [60, 900, 7 * 60, DAY])
def test_a_hard_day_is_within_a_thousandth_of_the_truth_at_any_step(client, step):
    usage, truth = day_of(client, "hard", step=step), BUSY.truth(START, END) + RESTARTED.truth(START, END)

    assert_true(usage, truth, within=0.001)
    assert summed(usage.totals, "energy_kwh") == pytest.approx(truth.energy, rel=0.001)
    assert by_owner(usage, "energy_kwh")["batch"] == pytest.approx(truth.owners["batch"].energy, rel=0.001)
    assert (len(usage.gpus), usage.totals[0].gpus_seen, usage.totals[0].price_per_hour) == (9, 9, 2.5)


def test_totals_do_not_depend_on_the_step(client):
    fine, coarse = day_of(client, "hard", step=60), day_of(client, "hard", step=HOUR)

    assert hours(fine) == pytest.approx(hours(coarse), rel=1e-9)
    assert by_owner(fine) == pytest.approx(by_owner(coarse), rel=1e-9)


def test_the_serving_rules_count_copies_once(client):
    rules = serving_queries('cluster="serving"')

    def value(name):
        (series,) = client.instant(rules[name], at(9))
        return series.values[0]

    assert value("pool:gputally_generated_tokens:rate3m") == pytest.approx(40)
    assert value("model:gputally_joules_per_token:ratio_rate1h") == pytest.approx(570 / 40)


@pytest.mark.parametrize("cluster", ["gap", "gone", "moved", "twice", "aligned", "rare"])
def test_gaps_over_midnight_and_changes_of_target_lose_nothing(client, cluster):
    usage = day_of(client, cluster)

    assert hours(usage) == pytest.approx((48, 24, 12, 0), rel=EXACT)
    assert by_owner(usage) == pytest.approx({"alice": 24}, rel=EXACT)
    for piece in usage.timeline:
        assert row_at(usage, piece.start) == pytest.approx((2, 1, 0.5), rel=1e-4)


def test_a_day_that_is_all_gaps_takes_few_requests(client):
    with mock.patch.object(Connection, "ask", autospec=True, side_effect=Connection.ask) as ask:
        one_day(client, START, selector='cluster="rare"')

    assert 0 < ask.call_count < 100


def test_a_large_fleet_is_read_in_short_parts_with_the_same_result(client):
    with (
        mock.patch("gputally.query.client.POINTS_A_REPLY", 9 * 40),
        mock.patch.object(Connection, "ask", autospec=True, side_effect=Connection.ask) as ask,
    ):
        usage = one_day(client, START, selector='cluster="hard"')

    asked = [dict(call.args[2]) for call in ask.call_args_list if call.args[1] == "query_range"]
    assert max((float(each["end"]) - float(each["start"])) / float(each["step"]) for each in asked) < 40
    assert_true(usage, BUSY.truth(START, END) + RESTARTED.truth(START, END), within=0.001)


def test_a_gap_of_over_a_week_is_not_filled(client):
    usage = day_of(client, "away")

    assert hours(usage)[0] == pytest.approx(24, rel=0.002)
    assert row_at(usage, at(12)) == (None, None, None)


def test_rows_in_which_the_exporter_was_down_are_blank(client):
    usage = day_of(client, "down")

    blank = [piece.start for piece in usage.timeline if row_at(usage, piece.start) == (None, None, None)]
    assert blank == [at(10, 900 * quarter) for quarter in range(8)]
    assert hours(usage) == pytest.approx((44, 22, 11, 0), rel=EXACT)
    assert usage.totals[0].gpus_seen == 2


def test_an_owner_who_came_during_a_gap_over_midnight_is_charged_on_both_days(client):
    first, second = day_of(client, "late"), day_of(client, "late", END)

    assert by_owner(first)["bob"] == pytest.approx(1, rel=0.01)
    assert by_owner(second)["bob"] == pytest.approx(2, rel=0.01)


def test_time_that_no_owner_accounts_for_goes_to_unknown(client):
    (owner,) = day_of(client, "lost").owners

    assert (owner.owner_kind, owner.owner) == ("unknown", "unknown")
    assert (owner.allocated_gpu_hours, owner.used_gpu_hours) == pytest.approx((24, 12))


def test_half_a_minute_is_exact(client):
    usage = day_of(client, "new", at(9, 10.5), seconds=30, step=10)

    assert [amount * HOUR for amount in hours(usage)] == pytest.approx([60, 13.5, 4.05, 0])
    assert [piece.allocated_gpu_seconds for piece in usage.timeline] == pytest.approx([10, 3.5, 0])


def test_a_day_with_one_minute_of_data_is_exact(client):
    usage = day_of(client, "new")

    assert [amount * HOUR for amount in hours(usage)] == pytest.approx([120, 20, 6, 0])
    assert by_owner(usage) == pytest.approx({"alice": 20 / HOUR})
    assert [piece.start for piece in usage.timeline if piece.covered_seconds] == [at(9)]


def test_a_model_has_its_tokens_time_and_energy_on_each_gpu_model(client):
    rows = day_of(client, "serving").models

    assert [(row.model, row.gpu_model) for row in rows] == [("qwen", "H100"), ("qwen", "L4")]
    for row, kwh in zip(rows, (5, 0.7), strict=True):
        assert (row.prompt_tokens, row.generated_tokens) == pytest.approx((1_440_000, 720_000))
        assert (row.allocated_gpu_hours, row.used_gpu_hours, row.energy_kwh) == pytest.approx((10, 5, kwh))


def test_a_model_on_no_gpu_has_tokens_and_no_gpu_time(client):
    usage = day_of(client, "cpu")

    assert usage.totals == []
    assert [(row.generated_tokens, row.allocated_gpu_hours) for row in usage.models] == [(720_000, None)]


def test_steps_count_from_the_start_of_the_period_and_split_at_midnight(client):
    days = list(measure(client, Period(at(23, 60), at(24, 1800)), step=2400, selector='cluster="gap"'))

    assert [usage.day for usage in days] == [datetime.date(2025, 3, 4), datetime.date(2025, 3, 5)]
    assert [[piece.seconds for piece in usage.timeline] for usage in days] == [[2400, 1140], [1260, 540]]


def test_a_period_with_no_data_from_one_source_names_its_series(client):
    with pytest.raises(NoData, match=r"gputally_gpu_observed_seconds_total from 2025-03-01 00:00"):
        one_day(client, START - 3 * DAY, source="gputally")


def test_the_oldest_data_is_found_to_the_scrape(client):
    assert oldest_data(client) == BEGAN
    assert oldest_data(client, selector='cluster="new"') == at(9)
    assert oldest_data(client, BEGAN - 1) is None


def test_the_oldest_data_is_looked_for_no_further_back_than_the_limit(client):
    assert oldest_data(client, at(8) + MAX_HISTORY_SECONDS, selector='cluster="new"') == at(9)
    assert oldest_data(client, END + DAY + MAX_HISTORY_SECONDS, selector='cluster="new"') is None


def test_a_period_before_the_oldest_data_says_so(client):
    with pytest.raises(NoData, match="retention or its scraping starts at 2025-03-03 19:00"):
        day_of(client, "gap", START - 2 * DAY)
