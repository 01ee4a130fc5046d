import contextlib
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.query.replies import read_label_sets, read_reply, read_series
from gputally.query.selectors import MAX_SELECTOR_LENGTH, one_of, parse_selector
from gputally.usage.counters.curves import curve_of, spliced

JSON = st.recursive(
    st.none() | st.floats() | st.sampled_from(["1", "NaN", "+Inf", "x", "matrix", "scalar", "success"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["resultType", "result", "metric", "values", "value"]), inner)
    ),
)


@pytest.mark.parametrize(
    ("text", "matchers"),
    [
        ("", ""),
        ('cluster="prod"', 'cluster="prod"'),
        ("cluster=prod", 'cluster="prod"'),
        ('"k8s.cluster.name"="prod"', '"k8s.cluster.name"="prod"'),
        ("k8s.cluster.name=prod", '"k8s.cluster.name"="prod"'),
        (' { a =~ \'x|y\' , b != "},{\\"", } ', 'a=~\'x|y\',b!="},{\\""'),
    ],
)
def test_a_selector_is_read_as_people_type_it(text, matchers):
    assert parse_selector(text) == matchers


@pytest.mark.parametrize(
    "text",
    [
        "prod",
        'a="b"} or up{',
        'a="b" c="d"',
        "a=“b”",
        '__name__="up"',
        '"__name__"="up"',
        'a="b",' * MAX_SELECTOR_LENGTH,
    ],
)
def test_anything_but_label_matchers_is_refused(text):
    with pytest.raises(ValueError, match=r"so (write|shorten) it"):
        parse_selector(text)


def test_label_values_stay_text_in_a_query():
    assert one_of("instance", ['a"b', "[::1]:9.0"]) == r'instance=~"\\[::1\\]:9\\.0|a\"b"'


@given(st.text(alphabet="ab_=!~\"'`\\{}, \né"))
def test_any_selector_is_refused_or_stays_the_same_when_read_again(text):
    try:
        matchers = parse_selector(text)
    except ValueError:
        return
    assert parse_selector(matchers) == matchers


@given(st.binary() | JSON.map(lambda data: json.dumps({"status": "success", "data": data}).encode()))
def test_no_reply_crashes_the_reader(body):
    with contextlib.suppress(ValueError):
        read_label_sets(read_reply(body))
    with contextlib.suppress(ValueError):
        assert all(len(series.times) == len(series.values) for series in read_series(read_reply(body)))


@given(
    st.lists(
        st.dictionaries(st.integers(0, 9999), st.floats() | st.floats(0, 9999), min_size=1),
        min_size=1,
        max_size=3,
    )
)
def test_no_samples_make_a_counter_fall_or_lose_its_order(copies):
    curves = [curve_of(sorted(copy), [copy[time] for time in sorted(copy)], 1.0) for copy in copies]
    if any(curves):
        curve = spliced([curve for curve in curves if curve], 1.0)
        assert list(curve.times) == sorted(set(curve.times))
        assert list(curve.totals) == sorted(curve.totals)
        assert math.isfinite(curve.totals[-1])
