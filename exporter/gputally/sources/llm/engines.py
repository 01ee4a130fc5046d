"""The table of engines."""

import functools
from collections.abc import Callable

from gputally.sources.llm import llama_swap, llamacpp, ollama, sglang, tgi, vllm
from gputally.sources.llm.engine import Engine, EngineReader, Http
from gputally.sources.llm.readings import BackendFailure

# llama.cpp is first, since the others ask for /metrics, which would wake it.
ENGINES = (llamacpp.ENGINE, vllm.ENGINE, sglang.ENGINE, tgi.ENGINE, ollama.ENGINE)


def swap_reader(http: Http, clock: Callable[[], float], only: str = "") -> EngineReader:
    return llama_swap.SwapReader(http, clock, functools.partial(detect, engines=ENGINES), only)


# It is only ever configured: discovery finds the servers that it starts.
LLAMA_SWAP = Engine(llama_swap.NAME, (), lambda words, environment: None, llama_swap.recognise, swap_reader)


class Unrecognised(BackendFailure):
    """A server answers at the address, but it is of no engine that we know."""


def detect(http: Http, engines: tuple[Engine, ...] = (*ENGINES, LLAMA_SWAP)) -> Engine:
    """The engine that answers at an address. Raises BackendFailure."""
    get = functools.cache(http.request)
    for engine in engines:
        if engine.recognise(get):
            return engine
    if get("/metrics").status != 404:
        get("/metrics").expect_ok()
    names = ", ".join(engine.name for engine in engines)
    raise Unrecognised(f"what answers there is none of {names}", "check the url's port and prefix")
