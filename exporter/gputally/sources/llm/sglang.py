"""Reads SGLang. Its router writes `sglang_` for the workers' `sglang:`."""

from collections.abc import Callable, Mapping, Sequence

from gputally.sources.llm.engine import Command, Engine, Hints, Http, python_server, runs
from gputally.sources.llm.metric_map import Labelled, MetricMap
from gputally.sources.llm.readings import BackendReading, Count, HttpReply, State

_METRICS = MetricMap(
    "sglang[:_]",
    counters={
        Count.PROMPT_TOKENS: ("prompt_tokens_total",),
        Count.GENERATED_TOKENS: ("generation_tokens_total",),
        Count.CACHED_TOKENS: ("cached_tokens_total",),
    },
    histograms={
        Count.FIRST_TOKEN: ("time_to_first_token_seconds",),
        Count.INTER_TOKEN: ("inter_token_latency_seconds", "time_per_output_token_seconds"),
        Count.REQUEST_DURATION: ("e2e_request_latency_seconds",),
    },
    running=("num_running_reqs",),
    waiting=("num_queue_reqs",),
    kv_cache_usage=("token_usage",),
    repeats={
        Count.PROMPT_TOKENS: Labelled("prompt_tokens_total", "engine_type", "decode"),
        Count.CACHED_TOKENS: Labelled("cached_tokens_total", "engine_type", "decode"),
        Count.GENERATED_TOKENS: Labelled("generation_tokens_total", "engine_type", "prefill"),
    },
)


def _command(words: Sequence[str], environment: Mapping[str, str]) -> Command | None:
    if "serve" not in (runs(words, "sglang") or ())[:1] and runs(words, "sglang.launch_server") is None:
        return None
    return python_server(words, 30000)


def _recognise(get: Callable[[str], HttpReply]) -> bool:
    # Never /health, which may run the model.
    return _METRICS.wrote(get("/metrics").body) or b'"sglang"' in get("/v1/models").body


class SglangReader:
    def __init__(self, http: Http, clock: Callable[[], float]) -> None:
        self._http = http

    def read(self, hints: Hints) -> BackendReading:
        reply = self._http.request("/metrics")
        if reply.status == 404:
            return BackendReading(
                State.NO_METRICS, "its tokens are unknown", "start it with --enable-metrics"
            )
        return _METRICS.read(reply.expect_ok().body)


ENGINE = Engine("sglang", ("sglang", "python", "pt_main_thread"), _command, _recognise, SglangReader)
