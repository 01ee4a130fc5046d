"""Reads vLLM."""

from collections.abc import Callable, Mapping, Sequence

from gputally.sources.llm.engine import Command, Engine, Hints, Http, python_server, runs
from gputally.sources.llm.metric_map import Labelled, MetricMap
from gputally.sources.llm.readings import BackendReading, Count, HttpReply, State

_SERVER_MODULES = ("vllm.entrypoints.openai.api_server", "vllm.entrypoints.launchers.api_server.entry")
_BY_SOURCE = "prompt_tokens_by_source_total"
_METRICS = MetricMap(
    "(?:ray_)?vllm[:_]",
    counters={
        Count.PROMPT_TOKENS: ("prompt_tokens_total",),
        Count.GENERATED_TOKENS: ("generation_tokens_total",),
        Count.CACHED_TOKENS: ("prefix_cache_hits_total",),
        Count.DRAFT_TOKENS: ("spec_decode_num_draft_tokens_total",),
        Count.ACCEPTED_TOKENS: ("spec_decode_num_accepted_tokens_total",),
        Count.PROMPT_SECONDS: ("request_prefill_time_seconds_sum",),
        Count.GENERATION_SECONDS: ("request_decode_time_seconds_sum",),
    },
    histograms={
        Count.FIRST_TOKEN: ("time_to_first_token_seconds",),
        Count.INTER_TOKEN: ("inter_token_latency_seconds", "time_per_output_token_seconds"),
        Count.REQUEST_DURATION: ("e2e_request_latency_seconds",),
    },
    running=("num_requests_running",),
    waiting=("num_requests_waiting",),
    kv_cache_usage=("kv_cache_usage_perc", "gpu_cache_usage_perc"),
    # Some releases count a prefix's hit again each time that its request fails to be scheduled.
    preferred={Count.CACHED_TOKENS: Labelled(_BY_SOURCE, "source", "local_cache_hit")},
    repeats={Count.PROMPT_TOKENS: Labelled(_BY_SOURCE, "source", "external_kv_transfer")},
)


def _command(words: Sequence[str], environment: Mapping[str, str]) -> Command | None:
    serves = "serve" in (runs(words, "vllm", "vllm.entrypoints.cli.main") or ())[:1]
    if not serves and runs(words, *_SERVER_MODULES) is None:
        return None
    return python_server(words, 8000)


def _recognise(get: Callable[[str], HttpReply]) -> bool:
    return _METRICS.wrote(get("/metrics").body) or b'"vllm"' in get("/v1/models").body


class VllmReader:
    def __init__(self, http: Http, clock: Callable[[], float]) -> None:
        self._http = http

    def read(self, hints: Hints) -> BackendReading:
        reading = _METRICS.read(self._http.request("/metrics").expect_ok().body)
        if reading.models:
            return reading
        return BackendReading(
            State.NO_METRICS, "its tokens are unknown", "start it without --disable-log-stats"
        )


ENGINE = Engine("vllm", ("vllm", "python", "pt_main_thread"), _command, _recognise, VllmReader)
