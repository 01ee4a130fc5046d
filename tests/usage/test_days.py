"""Days follow the named zone."""

import datetime

import pytest

from gputally.query.period import Period
from gputally.usage.measure import measure
from tests.rigs.exporters import Scraped
from tests.rigs.history import DAY, Job, Node, scrapes, utc
from tests.rigs.truths import hours

NODE = Node("n1", gpus=1, jobs=[Job("alice", 0, 0, utc("2030-01-01"), use=0.5)])


@pytest.fixture(scope="module")
def history():
    spring, autumn = utc("2025-03-29"), utc("2025-10-25")
    return [
        *NODE.series(scrapes(utc("2025-02-28"), utc("2025-04-02"), 60)),
        *NODE.series(scrapes(autumn, autumn + 3 * DAY, 60), instance="later:10476"),
        *(
            one
            for start in (spring, autumn)
            for one in Scraped(NODE, scrapes(start, start + 3 * DAY, 60)).dcgm()
        ),
    ]


@pytest.mark.parametrize("source", ["gputally", "dcgm"])
@pytest.mark.parametrize(
    ("day", "zone", "start", "length"),
    [
        ("2025-03-30", "Europe/Berlin", "2025-03-29T23:00", 23),
        ("2025-10-26", "Europe/Berlin", "2025-10-25T22:00", 25),
        ("2025-03-30", "Asia/Kolkata", "2025-03-29T18:30", 24),
    ],
)
def test_a_day_has_its_own_hours(client, source, day, zone, start, length):
    date = datetime.date.fromisoformat(day)

    (usage,) = measure(client, Period.of_days(date, date, zone), step=3600, source=source)

    assert hours(usage) == pytest.approx((length, length, length / 2, 0))
    assert [piece.start for piece in usage.timeline] == [utc(start) + 3600 * hour for hour in range(length)]
    assert usage.warnings == []


def test_a_month_across_a_change_of_clocks_has_743_hours(client):
    march = Period.of_days(datetime.date(2025, 3, 1), datetime.date(2025, 3, 31), "Europe/Berlin")

    days = list(measure(client, march, step=900))

    assert [usage.day.day for usage in days] == list(range(1, 32))
    assert sum(hours(usage)[1] for usage in days) == pytest.approx(743)
    assert sum(len(usage.timeline) for usage in days) == 743 * 4
