"""Reads Hugging Face's Text Generation Inference.

Its page names no model, and is empty until a first request.
"""

from collections.abc import Callable, Mapping, Sequence

import msgspec

from gputally.sources.llm.engine import Command, Engine, Hints, Http, option, runs
from gputally.sources.llm.metric_map import MetricMap
from gputally.sources.llm.readings import UNKNOWN, BackendReading, Count, HttpReply, ModelReading, State
from gputally.sources.small_files import whole_number

_METRICS = MetricMap(
    "tgi_",
    counters={
        Count.PROMPT_TOKENS: ("request_input_length_sum",),
        Count.GENERATED_TOKENS: ("request_generated_tokens_sum",),
    },
    histograms={
        Count.INTER_TOKEN: ("request_mean_time_per_token_duration",),
        Count.REQUEST_DURATION: ("request_duration",),
    },
    running=("batch_current_size",),
    waiting=("queue_size",),
)


class _Info(msgspec.Struct):
    model_id: str


def _command(words: Sequence[str], environment: Mapping[str, str]) -> Command | None:
    if runs(words, "text-generation-router", "text-generation-router-v2") is None:
        return None
    port = option(words, "--port", "-p") or environment.get("PORT", "")
    return Command(whole_number(port) or 3000, launcher="text-generation")


def _recognise(get: Callable[[str], HttpReply]) -> bool:
    return _METRICS.wrote(get("/metrics").body) or b'"text-generation-router"' in get("/info").body


class TgiReader:
    def __init__(self, http: Http, clock: Callable[[], float]) -> None:
        self._http = http

    def read(self, hints: Hints) -> BackendReading:
        info = self._http.request("/info")
        name = UNKNOWN if info.status == 404 else info.json(_Info).model_id
        reading = _METRICS.read(self._http.request("/metrics").expect_ok().body, name)
        unused = ModelReading(name=name, counters={Count.PROMPT_TOKENS: 0, Count.GENERATED_TOKENS: 0})
        return reading if reading.models else BackendReading(State.UP, models=(unused,))


ENGINE = Engine("tgi", ("text-generation",), _command, _recognise, TgiReader)
