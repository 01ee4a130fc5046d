"""A page that reuses the text of earlier scrapes says just what prometheus_client would."""

from hypothesis import given
from hypothesis import strategies as st

from gputally.expose.metrics import Page, render
from gputally.series import Metric
from tests.rigs.scrapes import Scrape

PLAIN = Metric("gputally_plain", "gauge", "100% of %s", ())
COUNTED = Metric("gputally_counted_total", "counter", "Two\nlines", ("owner",))
OUR_BUCKETS = Metric("gputally_ours", "histogram", "Ours", ("route",), (0.5, 2))
THEIR_BUCKETS = Metric("gputally_theirs", "histogram", "Theirs", ("model", "le"))

numbers = st.floats(allow_nan=False) | st.integers(0, 1 << 64)
# Few, so that successive scrapes often have the same series.
names = st.sampled_from(["ada", "%s 100%", '"} 1\n# x', "a\\1\rb\u2028", "日本", ""])
families = st.fixed_dictionaries(
    {},
    optional={
        PLAIN: st.dictionaries(st.just(()), numbers),
        COUNTED: st.dictionaries(st.tuples(names), numbers, max_size=2),
        OUR_BUCKETS: st.dictionaries(st.tuples(names), st.tuples(*[numbers] * 4), max_size=2),
        THEIR_BUCKETS: st.dictionaries(st.tuples(names, st.sampled_from(["1.0", "+Inf", "sum"])), numbers),
    },
)


@given(st.lists(families, max_size=6))
def test_any_run_of_scrapes_reads_as_the_library_writes_it(scrapes):
    page = Page()
    assert [page.render(each) for each in scrapes] == [render(each) for each in scrapes]


def test_a_value_stays_with_its_series_when_another_takes_a_place():
    page = Page()
    page.render({COUNTED: {("ada",): 1, ("bo",): 2}})
    for values in ({("bo",): 4, ("ada",): 3}, {("bo",): 5, ("cy",): 6}):
        samples = Scrape(page.render({COUNTED: values}).decode()).samples("counted_total")
        assert {(each.labels["owner"],): each.value for each in samples} == values
