"""What /metrics says, in each format that a client can ask for."""

import pytest
from prometheus_client import parser
from prometheus_client.openmetrics import parser as openmetrics

from gputally.expose.metrics import render
from gputally.series import DECLARED, Metric
from tests.rigs import nvml
from tests.rigs.user import http

OPENMETRICS = "application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1"
ODD = '%s "} 1\n# a\\1 日本'
FAMILIES = {
    Metric("plain", "gauge", '100% of "it"', ()): {(): True},
    Metric("counted_total", "counter", "Two\nlines", ("owner",)): {("bo",): 2, (ODD,): 1.5},
    Metric("ours", "histogram", "Our buckets", ("route",), (0.5, 2)): {("/",): (1, 0, 3, 20.25)},
    Metric("theirs", "histogram", "An engine's buckets", ("model", "le")): {
        ("m", "+Inf"): 9,
        ("m", "sum"): 70,
        ("m", "10.0"): 8,
        ("m", "2.5"): 4,
    },
    Metric("empty", "gauge", "It has no series", ()): {},
}


@pytest.mark.parametrize(("accept", "reader"), [("", parser), ("*/*", parser), (OPENMETRICS, openmetrics)])
def test_each_kind_of_series_reads_back_the_same_in_each_format(accept, reader):
    families = reader.text_string_to_metric_families(render(FAMILIES, accept).body.decode())
    assert [sample[:3] for family in families for sample in family.samples] == [
        ("counted_total", {"owner": ODD}, 1.5),
        ("counted_total", {"owner": "bo"}, 2),
        ("ours_bucket", {"route": "/", "le": "0.5"}, 1),
        ("ours_bucket", {"route": "/", "le": "2.0"}, 1),
        ("ours_bucket", {"route": "/", "le": "+Inf"}, 4),
        ("ours_count", {"route": "/"}, 4),
        ("ours_sum", {"route": "/"}, 20.25),
        ("plain", {}, 1),
        ("theirs_bucket", {"model": "m", "le": "2.5"}, 4),
        ("theirs_bucket", {"model": "m", "le": "10.0"}, 8),
        ("theirs_bucket", {"model": "m", "le": "+Inf"}, 9),
        ("theirs_count", {"model": "m"}, 9),
        ("theirs_sum", {"model": "m"}, 70),
    ]


def test_no_two_series_share_a_name_in_openmetrics_which_drops_a_counters_suffix():
    from gputally.series import archive, exporter, gpus, host, http, jobs, llm  # noqa: F401 - they declare

    assert len({name.removesuffix("_total") for name in DECLARED}) == len(DECLARED)


def test_the_exporter_answers_in_the_format_that_is_asked_for(user):
    url = f"{user.serve(env=nvml.simulated(gpus=1)).url}/metrics"
    plain, other = (http.get(url, headers={"Accept": accept}, timeout=30) for accept in ("*/*", OPENMETRICS))
    assert plain.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert other.headers["Content-Type"].startswith("application/openmetrics-text; version=1.0.0")
    assert other.headers["Content-Encoding"] == "gzip"
    assert "gputally_gpu_up" in {each.name for each in openmetrics.text_string_to_metric_families(other.text)}
