"""The readings that every engine's reader gives. None always means that a reading is unknown."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple, TypeVar

import msgspec

from gputally.common.errors import Failure
from gputally.sources.small_files import parse_json

T = TypeVar("T")

MAX_MODELS = 256  # of one server
UNKNOWN = "unknown"
REPEATED = "repeated:"  # before a counter's key: the part of it that another server of the pool counts too


class State(StrEnum):
    UP = "up"
    BUSY = "busy"  # it answers, but its /metrics timed out behind its work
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
    """One model's figures in one poll."""

    name: str
    loaded: bool = True
    stopped: bool = False  # no process serves it yet, so its counters will start from 0
    marker: str = ""  # differs after a restart; empty where the engine has none
    birth: str = ""  # its start to the microsecond, which no other server shares; empty if it is unknown
    counters: Mapping[str, float] | None = None  # None if they were not read this time
    replicas: Mapping[str, Mapping[str, float]] = {}  # the counters of each, where they come and go alone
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
    """The result of one poll of a server."""

    state: State
    problem: str = ""
    fix: str = ""
    models: tuple[ModelReading, ...] = ()
    stopped: bool = False  # nothing serves there yet, so what comes next starts from 0
    signature: str = ""  # a value that no other server shows just now, to find duplicates; or empty
    # When to poll again on the reader's clock, if the regular poll may be late.
    look_again: float | None = None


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
        """Return this reply if its status is 200. Raises BackendFailure otherwise."""
        if self.status == 200:
            return self
        if self.status in (401, 403):
            fix = "give it an entry in llm.backends with the right key in api_key_file, then restart gputally"
            raise BackendFailure(f"its key is missing or wrong ({self.status})", fix, State.UNAUTHORIZED)
        if 300 <= self.status < 400:
            raise BackendFailure(
                f"{self.path} is a redirect, which is not followed", "give its final address"
            )
        raise BackendFailure(
            f"{self.path} answers {self.status}", "look at its log, and check the url's prefix"
        )

    def parse(self, kind: type[T]) -> T | None:
        """The body as a `kind`, or None."""
        return parse_json(self.body, kind)

    def json(self, kind: type[T]) -> T:
        """The body of a 200 reply as a `kind`. Raises BackendFailure otherwise."""
        parsed = self.expect_ok().parse(kind)
        if parsed is None:
            raise BackendFailure(
                f"{self.path} is not a valid reply for this engine", "check the url and its prefix"
            )
        return parsed


def check_model_count(count: int) -> None:
    if count > MAX_MODELS:
        raise BackendFailure(f"it has more than the limit of {MAX_MODELS} models", "split them among servers")
