"""What every engine's reader gives. None always means that the reading is unknown."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple, TypeVar

import msgspec

from gputally.errors import Failure
from gputally.sources.small_files import parse_json

T = TypeVar("T")

MAX_MODELS = 256  # of one server
UNKNOWN = "unknown"


class State(StrEnum):
    UP = "up"
    BUSY = "busy"  # it answers, but its figures wait behind its work
    SLEEPING = "sleeping"
    NO_METRICS = "no_metrics"
    LOADING = "loading"
    UNAUTHORIZED = "unauthorized"
    DOWN = "down"

    @property
    def is_up(self) -> bool:
        return self in (State.UP, State.BUSY, State.SLEEPING, State.NO_METRICS)


class Count(StrEnum):
    """The keys of a model's counters. A histogram's are `KEY:BOUND` and `KEY:sum`."""

    PROMPT_TOKENS = "prompt_tokens"
    GENERATED_TOKENS = "generated_tokens"
    CACHED_TOKENS = "cached_tokens"
    DRAFT_TOKENS = "draft_tokens"
    ACCEPTED_TOKENS = "accepted_tokens"
    PROMPT_SECONDS = "prompt_seconds"
    GENERATION_SECONDS = "generation_seconds"
    FIRST_TOKEN = "first_token"
    INTER_TOKEN = "inter_token"
    REQUEST_DURATION = "request_duration"


class Slot(NamedTuple):
    """A llama.cpp slot, with its present or last task."""

    id: int
    task: int
    processing: bool
    unfinished: bool  # `has_next_token`, which a cancelled task keeps
    tokens: int  # during a prefill, this and `unfinished` are still those of the task before


class ModelReading(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    loaded: bool = True
    stopped: bool = False  # no process serves it yet, so its counters will start from 0
    marker: str = ""  # differs after a restart; empty where the engine has none
    counters: Mapping[str, float] | None = None  # None if they were not read this time
    tasks: tuple[Slot, ...] | None = None  # read after the counters
    running: float | None = None
    waiting: float | None = None
    kv_cache_usage: float | None = None
    slots: int | None = None
    memory_bytes: int | None = None
    gpu_memory_bytes: int | None = None
    worker_key: str = ""  # where a child process serves it, that one's `Command.worker_key`
    raw: Mapping[str, float] = {}  # llama.cpp's last unlabelled values, without `llamacpp:`


class BackendReading(msgspec.Struct, frozen=True):
    state: State
    problem: str = ""
    fix: str = ""
    models: tuple[ModelReading, ...] = ()
    stopped: bool = False  # nothing serves there yet, so what comes next starts from 0
    signature: str = ""  # what no other server could show just now; empty where there is no such thing
    look_again: float | None = None  # on the reader's clock, where the next poll could be too late


class BackendFailure(Failure):
    """Ends a poll that has no figures to give, and says what state the backend is in."""

    def __init__(self, cause: str, fix: str, state: State = State.DOWN, *, stopped: bool = False) -> None:
        super().__init__(cause, fix)
        self.reading = BackendReading(state, cause, fix, stopped=stopped)


class NoAnswer(BackendFailure):
    """The whole reply did not come in time."""


class HttpReply(NamedTuple):
    path: str
    status: int
    headers: Mapping[str, str]  # names in lower case
    body: bytes

    def expect_ok(self) -> "HttpReply":
        if self.status == 200:
            return self
        if self.status in (401, 403):
            fix = "give it an entry in llm.backends with the right key in api_key_file"
            raise BackendFailure(f"its key is missing or wrong ({self.status})", fix, State.UNAUTHORIZED)
        if 300 <= self.status < 400:
            raise BackendFailure(
                f"{self.path} is a redirect, which is not followed", "give its final address"
            )
        raise BackendFailure(
            f"{self.path} answers {self.status}", "look at its log, and check the url's prefix"
        )

    def parse(self, kind: type[T]) -> T | None:
        return parse_json(self.body, kind)

    def json(self, kind: type[T]) -> T:
        parsed = self.expect_ok().parse(kind)
        if parsed is None:
            raise BackendFailure(f"{self.path} is not what its engine writes", "check the url and its prefix")
        return parsed


def check_model_count(count: int) -> None:
    if count > MAX_MODELS:
        raise BackendFailure(f"it has more than the limit of {MAX_MODELS} models", "split them among servers")
