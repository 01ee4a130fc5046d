"""Reads Ollama's loaded models. It has no token counters: it gives counts only inside each reply."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated

import msgspec

from gputally.sources.llm.engine import Command, Engine, Hints, Http, option, runs
from gputally.sources.llm.readings import (
    BackendFailure,
    BackendReading,
    HttpReply,
    ModelReading,
    State,
    check_model_count,
)
from gputally.sources.small_files import whole_number

_Bytes = Annotated[int, msgspec.Meta(ge=0, le=1 << 60)]


class _Loaded(msgspec.Struct):
    name: str
    digest: str = ""
    size: _Bytes | None = None
    size_vram: _Bytes | None = None


class _Running(msgspec.Struct):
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
    return get("/api/ps").parse(_Running) is not None


class OllamaReader:
    def __init__(self, http: Http, clock: Callable[[], float]) -> None:
        self._http = http
        self._weights: dict[str, str] = {}  # by digest

    def read(self, hints: Hints) -> BackendReading:
        loaded = self._http.request("/api/ps").json(_Running).models or []
        check_model_count(len(loaded))
        if hints.local:
            self._weights = {
                model.digest: self._weights.get(model.digest) or self._weights_file(model.name)
                for model in loaded
            }
        models = tuple(
            ModelReading(
                name=model.name,
                memory_bytes=model.size,
                gpu_memory_bytes=model.size_vram,
                worker_key=self._weights.get(model.digest, ""),
            )
            for model in loaded
        )
        return BackendReading(State.UP, models=models)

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
