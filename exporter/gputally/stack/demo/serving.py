"""Two pools of LLM servers behind nginx."""

from bisect import bisect_right
from random import choices, lognormvariate, random
from typing import NamedTuple

from gputally.ledger.llm.samples import BackendStatus
from gputally.sources.llm.readings import BackendReading, Count, ModelReading, State
from gputally.sources.nginx.requests import Requests
from gputally.sources.owners.model import Holder, Owner
from gputally.stack.demo.story import Moment

FIRST_TOKEN_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1.0, 2.5, float("inf"))
RUSH = 0.75  # past this load requests queue, and some are refused
# Each pool's clients, with their shares of its requests.
CLIENTS = {"chat": {"support-bot": 6, "research": 3, "sales": 1}, "code": {"editors": 4, "ci": 1}}
_SIZES = [lognormvariate(-0.18, 0.6) for _ in range(1000)]  # of requests, around a mean of 1


class Backend(NamedTuple):
    pool: str
    address: str
    engine: str
    model: str
    holder: Holder
    gpu: int
    requests_per_second: float  # at full load
    tokens: int  # generated for the mean request
    tokens_per_second: float  # of one request

    def load(self, now: Moment) -> float:
        return (0.2 + 0.75 * now.daytime()) * (0.7 + 0.3 * now.luck(self.address, 1 / 3))


def _chat(number: int, gpu: int) -> Backend:
    holder = Holder(Owner("kubernetes", "chat"), f"vllm-{number}")
    return Backend("chat", f"chat-{number}:8000", "vllm", "chat-32b", holder, gpu, 0.8, 1100, 60)


_CODER = Holder(Owner("service", "llama-server.service"), "llama-server")
BACKENDS = (
    _chat(0, gpu=6),
    _chat(1, gpu=7),
    Backend("code", "code-0:8080", "llama.cpp", "coder-7b", _CODER, 12, 0.5, 350, 110),
)


class Served(NamedTuple):
    status: BackendStatus
    growth: dict[str, float]  # of the server's own counters
    logged: Requests


def serve(backend: Backend, now: Moment, seconds: float) -> Served:
    """What one server did in the `seconds` up to now."""
    load = backend.load(now)
    rate, rush = backend.requests_per_second * load, max(0.0, load - RUSH)
    sizes = choices(_SIZES, k=int(rate * seconds + random()))
    waits = sorted((0.08 + 0.15 * load + 5 * rush) * size for size in sizes)
    lasts = backend.tokens / backend.tokens_per_second
    generated = round(backend.tokens * sum(sizes))
    growth: dict[str, float] = {Count.GENERATED_TOKENS: generated, Count.PROMPT_TOKENS: 2 * generated}
    if backend.engine == "vllm":
        growth[f"{Count.FIRST_TOKEN}:sum"] = sum(waits)
        for bound in FIRST_TOKEN_BUCKETS:
            growth[f"{Count.FIRST_TOKEN}:{str(bound).replace('inf', '+Inf')}"] = bisect_right(waits, bound)

    refused = int(len(sizes) * (0.002 + 0.15 * rush) + random()) if sizes else 0
    count = len(sizes) + refused
    logged = Requests(
        methods=["POST"] * count,
        targets=["/v1/chat/completions"] * count,
        statuses=["200"] * len(sizes) + ["503"] * refused,
        seconds=[wait + lasts * size for wait, size in zip(waits, sizes, strict=True)] + [0.01] * refused,
        first_byte_seconds=waits + [0.01] * refused,
        clients=choices(list(CLIENTS[backend.pool]), list(CLIENTS[backend.pool].values()), k=count),
    )
    model = ModelReading(
        name=backend.model,
        running=round(rate * lasts + random()),
        waiting=round(40 * rush * random()),
        kv_cache_usage=round(0.9 * load, 3) if backend.engine == "vllm" else None,
    )
    speed = rate * backend.tokens
    reading = BackendReading(State.UP, models=(model,))
    status = BackendStatus(backend.pool, backend.address, backend.engine, reading, 2 * speed, speed)
    return Served(status, growth, logged)
