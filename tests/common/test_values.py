import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.common.values import (
    format_duration,
    parse_address,
    parse_duration,
    parse_number,
    parse_url,
    redact_url,
)
from gputally.series import MAX_LABEL_LENGTH, clean_label


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("500ms", 0.5),
        ("1.5h", 5400),
        ("1h30m", 5400),
        (" 15 min ", 900),
        ("1H", 3600),
        ("2d", 172800),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "1:30", "1M", "-5s", "1h30", "1,5h", "nan", "1e3", "5 parsecs", "٣s"])
def test_a_duration_that_could_be_misread_is_refused(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@given(st.integers(1, 10**10))
def test_a_formatted_duration_reads_back(milliseconds):
    assert parse_duration(format_duration(milliseconds / 1000)) == pytest.approx(milliseconds / 1000)


@given(st.text() | st.text("0123456789.,e-+ smhd"))
def test_whatever_is_accepted_is_finite(text):
    with contextlib.suppress(ValueError):
        assert 0 < parse_duration(text) < math.inf
    with contextlib.suppress(ValueError):
        assert math.isfinite(parse_number(text))


def test_addresses():
    assert parse_address("[::1]:80") == ("::1", 80)
    assert str(parse_address(":10476").from_this_host) == "127.0.0.1:10476"
    assert parse_url("localhost:9090/prom/") == "http://localhost:9090/prom"
    assert redact_url("https://me:p@ss@host:1/a?token=x") == "https://host:1/a"


@given(st.text(st.characters(), max_size=400), st.text(max_size=3))
@pytest.mark.usefixtures("capped")
def test_labels_are_bounded_valid_and_stay_distinct(text, ending):
    label = clean_label(text)
    assert len(label) <= MAX_LABEL_LENGTH
    assert label.encode().decode().isprintable()
    assert (clean_label(text + ending) == label) == (not ending)
