"""The table of engines."""

import functools

from gputally.sources.llm import llamacpp, ollama, sglang, tgi, vllm
from gputally.sources.llm.engine import Engine, Http
from gputally.sources.llm.readings import BackendFailure

# llama.cpp is first, since the others ask for /metrics, which would wake it.
ENGINES = (llamacpp.ENGINE, vllm.ENGINE, sglang.ENGINE, tgi.ENGINE, ollama.ENGINE)


class Unrecognised(BackendFailure):
    """A server answers at the address, but it is of no engine that we know."""


def detect(http: Http) -> Engine:
    """The engine that answers at an address. Raises BackendFailure."""
    get = functools.cache(http.request)
    for engine in ENGINES:
        if engine.recognise(get):
            return engine
    if get("/metrics").status != 404:
        get("/metrics").expect_ok()
    names = ", ".join(engine.name for engine in ENGINES)
    raise Unrecognised(f"what answers there is none of {names}", "check the url's port and prefix")
