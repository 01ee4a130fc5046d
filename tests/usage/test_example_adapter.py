"""The adapter that CONTRIBUTING.md offers as a start."""

import sys

import pytest

from gputally.usage import sources
from gputally.usage.merge import cards, nodes
from tests.rigs.feed import usage_of
from tests.rigs.history import DAY, HOUR, scrapes, stored, utc
from tests.usage import example_adapter

START = utc("2025-03-04")
CARD = {"job": "example", "instance": "n1:9999", "node": "n1", "serial": "ZX1", "index": 0, "model": "Z9"}
OWN_POD = {"namespace": "monitoring", "pod": "example-exporter-x7k2p"}


@pytest.fixture(autouse=True)
def listed_as_a_source(monkeypatch):
    monkeypatch.setitem(sys.modules, "gputally.usage.adapters.example", example_adapter)
    monkeypatch.setattr(sources, "_MODULES", {"example": "example"})
    for module in (sources, cards, nodes):
        monkeypatch.setattr(module, "NAMES", ("example",))


@pytest.mark.parametrize(
    ("when_held", "when_free"),
    [
        ({"namespace": "ml", "pod": "bert"}, {}),
        ({"namespace": "ml", "pod": "bert"}, OWN_POD),
        (OWN_POD | {"exported_namespace": "ml", "exported_pod": "bert"}, OWN_POD),
    ],
)
def test_six_hours_at_75_percent_go_to_the_pod_and_none_to_the_exporter(when_held, when_free):
    times = scrapes(START - HOUR + 7, START + DAY + HOUR, 60)
    held = times < START + 6 * HOUR
    series = [
        stored("example_busy_percent", CARD | when_held, times, 75, present=held),
        stored("example_busy_percent", CARD | when_free, times, 0, present=~held),
    ]

    usage = usage_of(series, START, START + DAY)

    [gpu] = usage.gpus
    assert (gpu.observed_gpu_hours, gpu.allocated_gpu_hours, gpu.used_gpu_hours) == pytest.approx(
        (24, 6, 4.5)
    )
    assert [(row.owner, row.workload) for row in usage.workloads] == [("ml", "bert")]
    assert usage.warnings == []
