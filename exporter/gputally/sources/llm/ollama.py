"""Reads Ollama's loaded models, and their tokens from its runners, which are llama-servers since 0.30.

A runner listens on loopback alone. Asking it does not touch the timer by which Ollama unloads its model.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec.structs import replace

from gputally.sources.llm.engine import Command, Engine, Hints, Http, option, runs
from gputally.sources.llm.llamacpp import LlamaReader
from gputally.sources.llm.readings import (
    BackendFailure,
    BackendReading,
    HttpReply,
    ModelReading,
    State,
    check_model_count,
)
from gputally.sources.small_files import whole_number

_FIX = "start Ollama with LLAMA_ARG_ENDPOINT_METRICS=1 in its environment"
_ADVICE = "for tokens, run Ollama 0.30 or later with LLAMA_ARG_ENDPOINT_METRICS=1, on this host's network"

_Bytes = Annotated[int, msgspec.Meta(ge=0, le=1 << 60)]


class _Loaded(msgspec.Struct):
    name: str
    digest: str = ""
    size: _Bytes | None = None
    size_vram: _Bytes | None = None


class _LoadedModels(msgspec.Struct):
    models: list[_Loaded] | None


class _Shown(msgspec.Struct):
    modelfile: str


def _command(words: Sequence[str], environment: Mapping[str, str]) -> Command | None:
    arguments = runs(words, "ollama", "ollama_llama_server")
    if arguments and arguments[0] in ("serve", "start"):
        port = environment.get("OLLAMA_HOST", "").rpartition(":")[2]
        return Command(whole_number(port) or 11434, any_port=True)
    if arguments and (weights := option(arguments, "--model")):
        return Command(None, worker_key=weights.rpartition("/")[2])
    return None


def _recognise(get: Callable[[str], HttpReply]) -> bool:
    return get("/api/ps").parse(_LoadedModels) is not None


class OllamaReader:
    def __init__(self, http: Http, clock: Callable[[], float]) -> None:
        self._http, self._clock = http, clock
        self._runners: dict[Command, LlamaReader] = {}
        self._weights: dict[str, str] = {}  # by digest

    def read(self, hints: Hints) -> BackendReading:
        loaded = self._http.request("/api/ps").json(_LoadedModels).models or []
        check_model_count(len(loaded))
        if hints.local:
            self._weights = {
                model.digest: self._weights.get(model.digest) or self._weights_file(model.name)
                for model in loaded
            }
        self._runners = {
            worker: self._runners.get(worker)
            or LlamaReader(self._http.beside(worker.port, "127.0.0.1"), self._clock)
            for worker in hints.workers
            if worker.port
        }
        runners = {worker.worker_key: worker for worker in self._runners}
        models, states = [], set()
        for model in loaded:
            weights = self._weights.get(model.digest, "")
            ran = self._read_runner(runners.pop(weights, None))  # two names may share one runner
            states.add(ran.state)
            models.append(
                replace(
                    next(iter(ran.models), ModelReading(name="")),
                    name=model.name,
                    memory_bytes=model.size,
                    gpu_memory_bytes=model.size_vram,
                    worker_key=weights,
                )
            )
        if State.NO_METRICS in states:
            return BackendReading(State.NO_METRICS, "its tokens are unknown", _FIX, tuple(models))
        return BackendReading(State.UP, "", "" if State.UP in states else _ADVICE, tuple(models))

    def _read_runner(self, runner: Command | None) -> BackendReading:
        if runner:
            with suppress(BackendFailure):  # it is loading, or has just been stopped
                return self._runners[runner].read(Hints(runner.sleep_seconds, local=True))
        return BackendReading(State.DOWN)

    def _weights_file(self, name: str) -> str:
        """The name of a model's weights file, which is all that its runner's command line has.

        Asking loads nothing.
        """
        with suppress(BackendFailure):
            shown = self._http.request("/api/show", post=msgspec.json.encode({"model": name})).parse(_Shown)
            found = shown and re.search(r"^FROM .*/([^/\n]+)$", shown.modelfile[:10_000], re.MULTILINE)
            return found[1] if found else name
        return ""


ENGINE = Engine("ollama", ("ollama",), _command, _recognise, OllamaReader)
