"""Periods as people type them."""

import contextlib
import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.common.errors import UsageFailure
from gputally.query.asked import ask
from gputally.query.dates import parse_step
from gputally.reports.wording import period_text

NOW = datetime.datetime.fromisoformat("2026-12-10T23:30:20.5Z").timestamp()


def asked(timezone="UTC", **flags):
    return ask(dict.fromkeys(("date", "month", "start", "end")) | flags, timezone, NOW)


def refusal(**flags):
    with pytest.raises(UsageFailure) as caught:
        asked(**flags)
    return str(caught.value)


@pytest.mark.parametrize(
    ("flags", "period"),
    [
        ({"week": "2026-W48"}, "2026-11-23 to 2026-11-29"),
        ({"week": "2026w1"}, "2025-12-29 to 2026-01-04"),
        ({"week": "Last week"}, "2026-11-30 to 2026-12-06"),
        ({"week": "this"}, "2026-12-07 00:00:00 to 2026-12-10 23:30:20"),
        ({"year": "2024"}, "2024"),
        ({"year": "last"}, "2025"),
        ({"year": "this"}, "2026-01-01 00:00:00 to 2026-12-10 23:30:20"),
    ],
)
def test_weeks_and_years_follow_the_calendar(flags, period):
    assert period_text(asked(**flags).period) == period


def test_the_default_is_yesterday_in_the_named_zone():
    assert period_text(asked().period) == "2026-12-09"
    assert period_text(asked("Europe/Berlin").period) == "2026-12-10"


@pytest.mark.parametrize(
    "text",
    [
        *("2026-11-23", " 2026/11/23 ", "2026.11.23", "20261123", "2026-Nov-23"),
        *("23.11.2026", "11/23/2026", "23 Nov 2026", "23rd november 2026", "November 23, 2026"),
    ],
)
def test_a_day_is_read_as_people_write_it(text):
    assert period_text(asked(date=text).period) == "2026-11-23"


@pytest.mark.parametrize("text", ["2026-11", "2026/11", "11/2026", "Nov 2026", "november-2026", "Last month"])
def test_a_month_is_read_as_people_write_it(text):
    assert period_text(asked(month=text).period) == "November 2026"


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2026-11-23", "2026-11-22T23:00:00Z"),
        ("2026-11-23T09:30", "2026-11-23T08:30:00Z"),
        ("2026-11-23 9:30", "2026-11-23T08:30:00Z"),
        ("2026-11-23T09", "2026-11-23T08:00:00Z"),
        ("2026-11-23T09:30:15.781Z", "2026-11-23T09:30:15Z"),
        ("2026-11-23 09:30:15 UTC", "2026-11-23T09:30:15Z"),
        ("2026-11-23T09:30:00+05:30", "2026-11-23T04:00:00Z"),
        ("2026-11-23T09:30-0800", "2026-11-23T17:30:00Z"),
        ("20261123T093015Z", "2026-11-23T09:30:15Z"),
        ("2026-11-23 24:00", "2026-11-23T23:00:00Z"),
        ("Nov 23, 2026 12:30 am", "2026-11-22T23:30:00Z"),
        ("yesterday 2pm", "2026-12-10T13:00:00Z"),
        ("00:10", "2026-12-10T23:10:00Z"),
        ("1795426200", "2026-11-23T09:30:00Z"),
        ("1795426200.75", "2026-11-23T09:30:00Z"),
        ("2h ago", "2026-12-10T21:30:20Z"),
        ("now-30m", "2026-12-10T23:00:20Z"),
        ("2026-10-25T02:30+01:00", "2026-10-25T01:30:00Z"),
    ],
)
def test_a_time_is_read_as_people_write_it(text, meant):
    assert (
        asked("Europe/Berlin", start=text).period.start == datetime.datetime.fromisoformat(meant).timestamp()
    )


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"date": "03/04/2026"}, "2026-03-04 or 2026-04-03"),
        ({"start": "03.04.2026 10:00"}, "2026-03-04 or 2026-04-03"),
        ({"date": "2026-02-30"}, "not in the calendar"),
        ({"date": "26-11-03"}, "not a day"),
        ({"date": ""}, "not a day"),
        ({"date": "0001-01-01"}, "years"),
        ({"week": "48"}, "not a week"),
        ({"week": "2025-W53"}, "not in the calendar"),
        ({"year": "26"}, "not a year"),
        ({"week": "this", "year": "this"}, "only one"),
        ({"month": "11"}, "not a month"),
        ({"month": "2026-13"}, "not in the calendar"),
        ({"start": "2026"}, "not a time"),
        ({"start": "2026-11"}, "not a time"),
        ({"start": "2026-11-23 25:00"}, "not a time"),
        ({"start": "2026-11-23 10:00 CET"}, "not a time"),
        ({"start": "1795426200000"}, "milliseconds"),
        ({"start": "1M ago"}, "not a duration"),
        ({"start": "2026-10-25 02:30", "timezone": "Europe/Berlin"}, "came twice"),
        ({"start": "2026-03-29 02:30", "timezone": "Europe/Berlin"}, "was skipped"),
        ({"date": "2026-12-11"}, "has not passed"),
        ({"start": "2026-11-02", "end": "2026-11-02"}, "ends no later"),
        ({"end": "2026-11-02"}, "add --start"),
        ({"date": "today", "month": "this"}, "only one"),
        ({"start": "2001-01-01"}, "ten years"),
    ],
)
def test_what_is_ambiguous_or_impossible_is_refused_with_the_way_out(flags, said):
    assert said in refusal(**flags)


def test_a_period_that_has_not_ended_stops_now_and_says_so():
    this = asked(month="this")

    assert this.period.end == int(NOW)
    assert this.warnings == ["The period has not ended: these figures stop at 2026-12-10 23:30."]
    assert asked(start="1h ago").warnings == []


def test_a_step_is_whole_seconds():
    assert [parse_step(text) for text in ("900", "15 min", "0.1h", "1d")] == [900, 900, 360, 86400]
    with pytest.raises(ValueError, match="whole number"):
        parse_step("1500ms")


_PIECES = [
    "2026",
    "9999",
    "11",
    "3",
    "00",
    "24",
    "-",
    "/",
    ":",
    ".",
    "T",
    " ",
    "Z",
    "+",
    "nov",
    "pm",
    "ago",
    "w",
]


@given(
    st.sampled_from(["date", "week", "month", "year", "start", "end"]),
    st.text() | st.lists(st.sampled_from(_PIECES)).map("".join),
)
def test_no_text_crashes_the_parsers(flag, text):
    with contextlib.suppress(UsageFailure):
        period = asked(
            "Pacific/Apia", **({"start": "2026-01-01"} if flag == "end" else {}) | {flag: text}
        ).period
        assert 0 <= period.start < period.end <= NOW
