"""Defines ClearML's 15 metric types, in its units, and a few more, from the exporter's series.

Each is a numerator over a denominator, both summed over time. That weights latency by requests and
utilisation by cards, within a bin and across instances alike.
"""

from typing import NamedTuple

GIB, MIB = 1 << 30, 1 << 20


class Term(NamedTuple):
    series: str  # without the prefix gputally_
    by: tuple[str, ...] = ()  # what tells an instance's series apart; any other label marks a copy
    sign: int = 1
    of_pool: bool = False
    only: str = ""  # a further label matcher

    @property
    def is_counter(self) -> bool:
        return self.series.endswith(("_total", "_sum", "_count", "_bucket"))


class Formula(NamedTuple):
    numerator: tuple[Term, ...]  # an instance has a value where it has the first, whatever its `only`
    denominator: tuple[Term, ...] = ()  # with none, it is time, and instances add up


class MetricType(NamedTuple):
    title: str
    formulas: tuple[Formula, ...]  # each instance takes the first for which it has data
    scale: float = 1.0
    cumulative: bool = False
    percentile: float | None = None  # of the histogram whose buckets are its numerator


def _sum_of(title: str, scale: float, *terms: Term) -> MetricType:
    return MetricType(title, (Formula(terms),), scale)


def _gpu(series: str, sign: int = 1) -> Term:
    return Term(f"gpu_{series}", ("uuid",), sign)


def _nginx(series: str, only: str = "") -> tuple[Term]:
    return (Term(f"http_{series}", ("method", "route", "status", "le"), of_pool=True, only=only),)


def _engine(series: str) -> tuple[Term]:
    return (Term(f"llm_{series}", ("backend", "model"), of_pool=True),)


_SECONDS, _COUNT = "request_duration_seconds_sum", "request_duration_seconds_count"
_REQUESTS = (Formula(_nginx("requests_total")), Formula(_engine(_COUNT)))
_LATENCY = tuple(Formula(origin(_SECONDS), origin(_COUNT)) for origin in (_nginx, _engine))
_ERRORS = _nginx("requests_total", 'status=~"5.."')
_BUCKETS = Formula(_nginx("request_duration_seconds_bucket"))
_CPU_USE = Formula((Term("host_cpu_used_seconds_total"),), (Term("host_cpus"),))
_GPU_USE = Formula(
    (_gpu("used_seconds_total"),), (_gpu("observed_seconds_total"), _gpu("unmeasured_seconds_total", -1))
)
_RAM, _RAM_USED = Term("host_memory_capacity_bytes"), Term("host_memory_used_bytes")

METRIC_TYPES = {
    "requests": MetricType("Number of Requests", _REQUESTS, cumulative=True),
    "requests_min": MetricType("Requests per Minute", _REQUESTS, 60),
    "latency_ms": MetricType("Average Latency (ms)", _LATENCY, 1000),
    "cpu_count": _sum_of("CPU Count", 1, Term("host_cpus")),
    "gpu_count": _sum_of("GPU Count", 1, _gpu("up")),
    "cpu_util": MetricType("Average CPU Load (%)", (_CPU_USE,), 100),
    "gpu_util": MetricType("Average GPU Utilization (%)", (_GPU_USE,), 100),
    "ram_total": _sum_of("RAM Total (GB)", 1 / GIB, _RAM),
    "ram_used": _sum_of("RAM Used (GB)", 1 / GIB, _RAM_USED),
    "ram_free": _sum_of("RAM Free (GB)", 1 / GIB, _RAM_USED._replace(sign=-1), _RAM),
    "gpu_ram_total": _sum_of("GPU RAM Total (GB)", 1 / GIB, _gpu("memory_capacity_bytes")),
    "gpu_ram_used": _sum_of("GPU RAM Used (GB)", 1 / GIB, _gpu("memory_used_bytes")),
    "gpu_ram_free": _sum_of(
        "GPU RAM Free (GB)",
        1 / GIB,
        _gpu("memory_used_bytes", -1),
        _gpu("memory_reserved_bytes", -1),
        _gpu("memory_capacity_bytes"),
    ),
    "network_rx": _sum_of("Network Throughput RX (MBps)", 1 / MIB, Term("host_network_received_bytes_total")),
    "network_tx": _sum_of("Network Throughput TX (MBps)", 1 / MIB, Term("host_network_sent_bytes_total")),
    "tokens_sec": _sum_of("Generated Tokens per Second", 1, *_engine("generated_tokens_total")),
    "prompt_tokens_sec": _sum_of("Prompt Tokens per Second", 1, *_engine("prompt_tokens_total")),
    "errors_min": _sum_of("Server Errors per Minute", 60, *_ERRORS),
    "error_percent": MetricType("Server Errors (%)", (Formula(_ERRORS, _nginx("requests_total")),), 100),
    "latency_p95_ms": MetricType("95th Percentile Latency (ms)", (_BUCKETS,), 1000, percentile=0.95),
}
