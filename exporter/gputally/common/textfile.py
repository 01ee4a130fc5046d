"""Renders samples for node_exporter's textfile collector, from which Prometheus gets an export's status."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from gputally.series import LabelValues, Metric


def as_gauges(samples: Iterable[tuple[Metric, LabelValues, float]]) -> bytes:
    registry, gauges = CollectorRegistry(), dict[Metric, Gauge]()
    for metric, labels, value in samples:
        if metric not in gauges:
            gauges[metric] = Gauge(metric.name, metric.help, metric.labels, registry=registry)
        (gauges[metric].labels(*labels) if labels else gauges[metric]).set(value)
    return generate_latest(registry)
