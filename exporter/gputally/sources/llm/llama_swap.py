"""Reads llama-swap, which starts a model's server on demand and stops it when it is idle.

Any request below /upstream/MODEL loads the model and restarts its timer, and may undo a swap that is under
way. So only /running is asked, and a loaded model's server is read at its own port.
"""

import re
from collections.abc import Callable
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from gputally.sources.llm.engine import Engine, EngineReader, Hints, Http, option
from gputally.sources.llm.readings import (
    BackendFailure,
    BackendReading,
    HttpReply,
    ModelReading,
    State,
    check_model_count,
)
from gputally.sources.small_files import whole_number

NAME = "llama-swap"

_UPSTREAM = re.compile(r"(.*?)/upstream/(.+)")
_OWN_PORT = re.compile(r"http://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):([0-9]{1,5})/?")
_FIX = "have its server publish metrics with no key, and run gputally on llama-swap's host"


class _Process(msgspec.Struct):
    model: str
    state: str = ""
    proxy: str = ""  # where its server listens
    cmd: str = ""


class _Running(msgspec.Struct):
    running: list[_Process]


def recognise(get: Callable[[str], HttpReply]) -> bool:
    reply = get("/running")
    return reply.parse(_Running) is not None or NAME in reply.headers.get("www-authenticate", "")


def may_be_there(running: HttpReply) -> bool:
    """From the reply to /running. Behind a proxy that fails or refuses, it may still be there."""
    return running.parse(_Running) is not None or running.status not in (200, 404)


def split_upstream(prefix: str) -> tuple[str, str] | None:
    """llama-swap's own prefix and the model, for a prefix that ends in /upstream/MODEL."""
    found = _UPSTREAM.fullmatch(prefix)
    return (found[1], unquote(found[2])) if found else None


class SwapReader:
    def __init__(
        self, http: Http, clock: Callable[[], float], detect: Callable[[Http], Engine], only: str = ""
    ) -> None:
        """With `only`, that model alone is read."""
        self._http, self._clock, self._detect, self._only = http, clock, detect, only
        self._readers: dict[tuple[str, str], EngineReader] = {}

    def read(self, hints: Hints) -> BackendReading:
        running = self._http.request("/running").json(_Running).running
        check_model_count(len(running))
        ready = [each for each in running if each.state == "ready" and self._only in ("", each.model)]
        known, self._readers = self._readers, {}
        models: dict[str, ModelReading] = {}
        unread = []
        for process in ready:
            reading = self._read_server(process, known.get((process.model, process.proxy)), hints)
            for model in reading.models or (ModelReading(name=process.model),):
                # Its own name for the model lets the same server be known where it is also discovered.
                name = process.model if model.name in models else model.name
                models[name] = replace(model, name=name)
            if reading.state in (State.NO_METRICS, State.UNAUTHORIZED, State.DOWN):
                unread.append(process.model)
        if unread:
            problem = (
                f"the tokens of {len(unread)} of its models are unknown, since /upstream would load them"
            )
            return BackendReading(State.NO_METRICS, problem, _FIX, tuple(models.values()))
        state = State.SLEEPING if self._only and not ready else State.UP
        return BackendReading(state, models=tuple(models.values()))

    def _read_server(self, process: _Process, reader: EngineReader | None, hints: Hints) -> BackendReading:
        found = _OWN_PORT.fullmatch(process.proxy)
        if not found or not 0 < int(found[1]) < 65536:
            return BackendReading(State.NO_METRICS)
        sleep_seconds = whole_number(option(process.cmd.split(), "--sleep-idle-seconds"))
        try:
            http = self._http.beside(int(found[1]))
            reader = reader or self._detect(http).reader(http, self._clock)
            self._readers[process.model, process.proxy] = reader
            return reader.read(Hints(sleep_seconds or hints.sleep_seconds))
        except BackendFailure as failure:
            return failure.reading
