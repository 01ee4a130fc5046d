"""Pages of vLLM, SGLang and TGI, with the names, labels and first buckets that their source declares.

They cover releases and layouts that were not run. `n` scales every counter, as n equal spells of work would.
"""

import json

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from tests.rigs.backends import recorded


class _Page:
    """vLLM and SGLang write through this same library."""

    def __init__(self, prefix):
        self._prefix, self._registry, self._metrics = prefix, CollectorRegistry(), {}

    def child(self, kind, name, labels, **options):
        if name not in self._metrics:
            self._metrics[name] = kind(self._prefix + name, "", labels, registry=self._registry, **options)
        return self._metrics[name].labels(**labels)

    def observe(self, name, labels, buckets, value, times):
        histogram = self.child(Histogram, name, labels, buckets=buckets)
        for _ in range(times):
            histogram.observe(value)

    def text(self, started_after_us=None):
        lines = generate_latest(self._registry).decode().splitlines()
        created = [
            f"{line.rpartition(' ')[0]} {started_after_us}"
            for line in lines
            if "_created{" in line and started_after_us
        ]
        return "\n".join([*(line for line in lines if "_created" not in line), *created, ""])


def vllm(n, *, names=("new",), started_after_us=1.7e9, model="org/model"):
    """Two data-parallel engines. Some releases write both the old names and the new."""
    page = _Page("vllm:")
    for engine in range(2):
        labels = {"model_name": model, "engine": engine}
        page.child(Counter, "prompt_tokens", labels).inc(500 * n)
        page.child(Counter, "generation_tokens", labels).inc((5, 7)[engine] * n)
        page.child(Counter, "prefix_cache_hits", labels).inc(64 * n)
        page.child(Gauge, "num_requests_running", labels).set((5, 7)[engine])
        page.child(Gauge, "num_requests_waiting", labels).set(1)
        page.observe("iteration_tokens_total", labels, (1, 8, 16), 9, n)
        page.observe("time_to_first_token_seconds", labels, (0.001, 0.005, 0.01, 0.02), 0.008, n)
        page.observe("e2e_request_latency_seconds", labels, (0.3, 0.5, 0.8, 1.0), 0.75, n)
        page.observe("request_prefill_time_seconds", labels, (0.3, 0.5), 0.25, n)
        page.observe("request_decode_time_seconds", labels, (0.3, 0.5), 0.5, n)
        for age in names:
            usage = "kv_cache_usage_perc" if age == "new" else "gpu_cache_usage_perc"
            between = "inter_token_latency_seconds" if age == "new" else "time_per_output_token_seconds"
            page.child(Gauge, usage, labels).set((0.25, 0.75)[engine])
            page.observe(between, labels, (0.01, 0.025, 0.05), 0.02, 4 * n)
    return {"/metrics": page.text(started_after_us)}


def sglang(n, *, prefix="sglang:"):
    """Two data-parallel replicas of eight ranks. Its pages have no start time."""
    page = _Page(prefix)
    model = {"model_name": "org/model"}
    for rank in range(16):
        ranks = {"tp_rank": rank, "pp_rank": 0, "moe_ep_rank": rank % 4, "dp_rank": rank // 8}
        labels = model | ranks | {"engine_type": "unified"}
        page.child(Gauge, "num_running_reqs", labels).set((5, 7)[rank // 8])
        page.child(Gauge, "num_queue_reqs", labels).set(1)
        page.child(Gauge, "token_usage", labels).set((0.25, 0.75)[rank // 8])
    if n:  # these appear with its first request
        page.child(Counter, "prompt_tokens_total", model).inc(1000 * n)
        page.child(Counter, "generation_tokens_total", model).inc(12 * n)
        page.child(Counter, "cached_tokens_total", model).inc(128 * n)
        page.observe("time_to_first_token_seconds", model, (0.1, 0.2, 0.4), 0.008, 2 * n)
        page.observe("e2e_request_latency_seconds", model, (0.1, 0.2, 0.4, 0.6, 0.8, 1), 0.75, 2 * n)
        page.observe("inter_token_latency_seconds", model, (0.002, 0.004, 0.02), 0.02, 8 * n)
    return {"/metrics": page.text()}


def sglang_with_priorities(n):
    """Its gauges hold a total and then the same requests by priority. Its counters hold each request once."""
    page = _Page("sglang:")
    for priority, running, waiting, tokens in (("", 12, 2, 1), ("1", 5, 2, 4), ("9", 7, 0, 7)):
        labels = {"model_name": "org/model", "priority": priority}
        page.child(Gauge, "num_running_reqs", labels).set(running)
        page.child(Gauge, "num_queue_reqs", labels).set(waiting)
        page.child(Counter, "generation_tokens_total", labels).inc(tokens * n)
    return {"/metrics": page.text()}


def tgi(n):
    def histogram(name, bounds, value, times):
        lines = [
            f'tgi_{name}_bucket{{le="{bound}"}} {times * (value <= float(bound))}'
            for bound in (*bounds, "+Inf")
        ]
        return [
            f"# TYPE tgi_{name} histogram",
            *lines,
            f"tgi_{name}_sum {value * times}",
            f"tgi_{name}_count {times}",
            "",
        ]

    durations = [0.0001 * 1.5**power for power in range(1, 36)]
    lines = [
        *("# TYPE tgi_request_count counter", f"tgi_request_count {2 * n}", ""),
        *("tgi_batch_current_size 12", "tgi_batch_current_max_tokens 4096", "tgi_queue_size 2"),
        *histogram("request_input_length", (40.95, 81.9), 500, 2 * n),
        *histogram("request_generated_tokens", (40.96, 81.92), 6, 2 * n),
        *histogram("request_duration", durations, 0.75, 2 * n),
        *histogram("request_queue_duration", durations, 0.1, 2 * n),
        *histogram("request_mean_time_per_token_duration", durations, 0.02, 2 * n),
    ]
    info = json.dumps({"model_id": "org/model", "router": "text-generation-router"})
    return {"/metrics": "\n".join(lines) if n else "", "/info": info}


# Each kind of server, as its reply to each path.
LLAMA = {"/metrics": recorded("llama_metrics_busy"), "/slots": recorded("llama_slots_busy")}
SERVERS = {
    "llama.cpp": LLAMA | {"/props": recorded("llama_props")},
    "llama.cpp router": LLAMA
    | {"/props": recorded("router_props"), "/v1/models": recorded("router_models_loaded")},
    "ollama": {"/api/ps": recorded("ollama_ps_forever"), "/api/show": '{"modelfile": "FROM /x/sha256-1"}'},
    "vllm": vllm(1),
    "sglang": sglang(1),
    "tgi": tgi(1),
}
