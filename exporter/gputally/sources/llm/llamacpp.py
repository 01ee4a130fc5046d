"""Reads llama.cpp's llama-server, alone or as a router. Only /props and /v1/models never wake a model."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from urllib.parse import quote

from msgspec.structs import replace

from gputally.sources.llm.engine import Command, Engine, Hints, Http, option, runs
from gputally.sources.llm.llamacpp_replies import (
    ModelList,
    ModelStatus,
    Props,
    counters_of,
    parse_metrics,
    parse_slots,
)
from gputally.sources.llm.readings import (
    UNKNOWN,
    BackendFailure,
    BackendReading,
    Count,
    HttpReply,
    ModelReading,
    NoAnswer,
    State,
    check_model_count,
)
from gputally.sources.llm.sleep import SleepGuard
from gputally.sources.small_files import whole_number

PREFILL_TIMEOUT_FACTOR = 2  # /metrics and /slots wait for the current batch
FRESH_SECONDS = 0.1  # a router's list of loaded models is read again once it is this old


def _command(words: Sequence[str], environment: Mapping[str, str]) -> Command | None:
    # The default port moved to 9931 at about the time that `llama serve` came. Neither name settles it.
    if (arguments := runs(words, "llama-server")) is not None:
        usual, other = 8080, 9931
    elif (arguments := runs(words, "llama")) and arguments[0] in ("serve", "server"):
        usual, other = 9931, 8080
    else:
        return None

    def given(name: str) -> str:
        variable = f"LLAMA_ARG_{name.upper().replace('-', '_')}"
        return option(arguments, f"--{name}") or environment.get(variable, "")

    return Command(
        whole_number(given("port")) or usual,
        any_port=True,
        or_port=None if given("port") else other,
        scheme="https" if given("ssl-cert-file") else "http",
        prefix=quote(given("api-prefix").rstrip("/"), errors="replace"),
        sleep_seconds=whole_number(given("sleep-idle-seconds")),
        worker_key=option(arguments, "--alias", "-a") or _file_name(option(arguments, "--model", "-m")),
    )


def _file_name(path: str) -> str:
    return path.rpartition("/")[2]


def _recognise(get: Callable[[str], HttpReply]) -> bool:
    props = get("/props")
    if props.status == 404:  # an old build, or a proxy that forwards few paths
        return b"llamacpp:" in get("/metrics").body
    return props.headers.get("server") == "llama.cpp" or any(
        sign in props.body
        for sign in (b'"default_generation_settings"', b'"unavailable_error"', b'"Invalid API Key"')
    )


class _Model:
    """Reads one model's process, without keeping it awake."""

    def __init__(self, http: Http, clock: Callable[[], float], name: str, *, routed: bool) -> None:
        self.guard = SleepGuard()
        self._http, self._clock, self._name = http, clock, name
        # Without `autoload=false` a router loads the model, and evicts another in mid-request.
        self._query = f"?model={quote(name, safe='')}&autoload=false" if routed else ""
        self._last = ModelReading(name=name)

    @property
    def slept(self) -> bool:
        return not self._last.loaded

    def asleep(self, limit: float | None) -> tuple[State, ModelReading]:
        """The reading of a model that sleeps. `limit` is the idle time after which it does."""
        self.guard.note_asleep(limit)
        self._last = ModelReading(name=self._name, loaded=False, running=0, waiting=0, raw=self._last.raw)
        return State.SLEEPING, self._last

    def awake(self, limit: float | None, *, has_slots: bool = True) -> tuple[State, ModelReading]:
        """Read a model that is awake, unless that would keep it from falling asleep."""
        unread = ModelReading(name=self._name, raw=self._last.raw)
        if not self.guard.may_read(self._clock(), limit):
            return State.UP, unread
        try:
            reply = self._http.request(f"/metrics{self._query}", timeout_factor=PREFILL_TIMEOUT_FACTOR)
        except NoAnswer:
            return State.BUSY, unread
        if reply.status == 501:
            return State.NO_METRICS, replace(unread, stopped=True)
        if self._query and reply.status in (400, 500, 503):  # it was evicted since the listing
            return State.UP, unread
        reading = self._parse(reply)
        last = self._last
        active = bool(reading.running or reading.waiting or last.running) or (
            (reading.marker, reading.counters) != (last.marker, last.counters)
        )
        if active and has_slots:
            with suppress(BackendFailure):  # the counters are valid without the slots
                slots = self._http.request(f"/slots{self._query}", timeout_factor=PREFILL_TIMEOUT_FACTOR)
                reading = replace(reading, tasks=parse_slots(slots))
        self.guard.note_read(self._clock(), active=active)
        self._last = reading
        return State.UP, reading

    def _parse(self, reply: HttpReply) -> ModelReading:
        values = parse_metrics(_unless_loading(reply).expect_ok().body)
        counters = counters_of(values)
        if Count.PROMPT_TOKENS not in counters and Count.GENERATED_TOKENS not in counters:
            raise BackendFailure("/metrics has no token counters", "check the url and its prefix")
        marker = reply.headers.get("process-start-time-unix", "")[:64]
        return ModelReading(
            name=self._name,
            marker=marker,
            birth=marker,
            counters=counters,
            running=values.get("requests_processing"),
            waiting=values.get("requests_deferred"),
            kv_cache_usage=values.get("kv_cache_usage_ratio"),
            raw=values,
        )


class LlamaReader:
    def __init__(self, http: Http, clock: Callable[[], float]) -> None:
        self._http, self._clock = http, clock
        self._models: dict[tuple[str, bool], _Model] = {}

    def read(self, hints: Hints) -> BackendReading:
        reply = _unless_loading(self._http.request("/props"))
        props = Props() if reply.status == 404 else reply.json(Props)
        if props.role == "router":
            return self._read_router(hints)
        name = props.model or self._only_listed_name()
        model = self._model(name, routed=False)
        self._models = {(name, False): model}
        limit = hints.sleep_seconds
        if not props.endpoint_metrics:
            state, reading = (
                State.NO_METRICS,
                ModelReading(name=name, loaded=not props.is_sleeping, stopped=True),
            )
        elif props.is_sleeping:
            state, reading = model.asleep(limit)
        else:
            state, reading = model.awake(limit, has_slots=props.endpoint_slots)
        models = (replace(reading, slots=props.total_slots),)
        return self._reading(state, models, model.guard.look_again(self._clock(), limit))

    def _read_router(self, hints: Hints) -> BackendReading:
        listing, listed_at = self._listing(), self._clock()
        self._models = {key: model for key, model in self._models.items() if key[0] in listing}
        states, readings, moments = set(), [], []
        for name in listing:
            if (
                listing.get(name, ModelStatus()).value == "loaded"
                and self._clock() > listed_at + FRESH_SECONDS
            ):
                listing, listed_at = self._listing(), self._clock()
            status = listing.get(name, ModelStatus())
            limit = whole_number(option(status.args, "--sleep-idle-seconds")) or hints.sleep_seconds
            state, reading = self._read_child(name, status, limit)
            states.add(state)
            slots = whole_number(option(status.args, "--parallel"))
            readings.append(replace(reading, slots=slots, worker_key=name))
            moments.append(self._model(name, routed=True).guard.look_again(self._clock(), limit))
        # A router with nothing awake still takes requests.
        state = next((state for state in (State.NO_METRICS, State.BUSY) if state in states), State.UP)
        return self._reading(state, tuple(readings), min(filter(None, moments), default=None))

    def _read_child(self, name: str, status: ModelStatus, limit: float | None) -> tuple[State, ModelReading]:
        """Read one of a router's models."""
        if status.value == "loaded":
            return self._model(name, routed=True).awake(limit)
        if status.value == "sleeping":
            return self._model(name, routed=True).asleep(limit)
        # A model that is waking may read `loading` too, and it keeps its counters.
        waking = status.value == "loading" and self._model(name, routed=True).slept
        if not waking:
            self._models.pop((name, True), None)
        stopped = status.value in ("unloaded", "loading") and not waking
        return State.UP, ModelReading(name=name, loaded=False, stopped=stopped)

    def _reading(
        self, state: State, models: tuple[ModelReading, ...], look_again: float | None
    ) -> BackendReading:
        problem = fix = ""
        if state is State.NO_METRICS:
            problem, fix = "its tokens are unknown", "start it with --metrics"
        elif any(model.guard.guessing for model in self._models.values()):
            problem = "it sleeps after a limit that is unknown, so its tokens are counted late"
            fix = "set sleep_idle_seconds in its entry in llm.backends, then restart gputally"
        return BackendReading(state, problem, fix, models, look_again=look_again)

    def _model(self, name: str, *, routed: bool) -> _Model:
        if (name, routed) not in self._models:
            self._models[name, routed] = _Model(self._http, self._clock, name, routed=routed)
        return self._models[name, routed]

    def _listing(self) -> dict[str, ModelStatus]:
        listed = self._http.request("/v1/models").json(ModelList).data
        check_model_count(len(listed))
        return {model.id: model.status for model in listed}

    def _only_listed_name(self) -> str:
        reply = self._http.request("/v1/models")
        listed = [] if reply.status == 404 else reply.json(ModelList).data
        return _file_name(listed[0].id) if listed else UNKNOWN


def _unless_loading(reply: HttpReply) -> HttpReply:
    if reply.status == 503 and b"oading model" in reply.body:
        fix = "wait, and look at its log if this lasts"
        raise BackendFailure("it is loading its model", fix, State.LOADING, stopped=True)
    return reply


ENGINE = Engine("llama.cpp", ("llama",), _command, _recognise, LlamaReader)
