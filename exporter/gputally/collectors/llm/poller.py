"""Polls one LLM server in the background, so that a slow one delays no other, and counts its tokens."""

import logging
import threading
import time

import msgspec
from msgspec.structs import replace

from gputally.common.blocking import BlockingCall
from gputally.common.errors import as_failure
from gputally.ledger.llm.duplicates import Duplicates
from gputally.ledger.llm.samples import BackendStatus, counter_samples
from gputally.ledger.llm.tokens import CountResult, TokenCursor, TokenRates, count_growth
from gputally.ledger.store import MetricStore
from gputally.sources.llm import llama_swap
from gputally.sources.llm.engine import EngineReader, Hints
from gputally.sources.llm.engines import Unrecognised, detect, swap_reader
from gputally.sources.llm.readings import UNKNOWN, BackendFailure, BackendReading, State
from gputally.sources.llm.targets import PollTarget

log = logging.getLogger(__name__)

POLL_SECONDS = 2.0
CURSOR_PREFIX = "llm/backend/"
UNKNOWN_ENGINE_SECONDS = 20.0  # between polls of a server whose engine is not recognised
TOUCH_SECONDS = 60.0  # how often an idle backend's counters get a 0, so that they do not expire


class _SavedBackend(msgspec.Struct, frozen=True):
    """A backend's cursor in the state file."""

    engine: str
    cursor: TokenCursor


class BackendPoller:
    """One backend's polls. `status` has the latest result."""

    def __init__(
        self,
        target: PollTarget,
        store: MetricStore,
        duplicates: Duplicates,
        *,
        started_after_us: bool = False,
    ) -> None:
        """`started_after_us` says that its process started after our first scan, so it is counted from 0."""
        from gputally.sources.llm.client import BackendClient

        self.target = target
        self.status: BackendStatus | None = None  # until its first poll has ended
        self.up_at = time.monotonic()
        self.poll = BlockingCall(self._regular_poll)
        self._extra_polls = BlockingCall(self._poll_while_due)
        self._store, self._duplicates, self._key = store, duplicates, CURSOR_PREFIX + target.name
        self._client = BackendClient(target.endpoint, target.config.api_key_file, target.config.ca_file)
        self._saved = store.cursor(self._key, _SavedBackend) or _SavedBackend(
            UNKNOWN, TokenCursor(watched=started_after_us)
        )
        self._engine = target.server.engine if target.server else self._saved.engine
        self._reader: EngineReader | None = None
        self._skip_until = self._touch_at = 0.0
        self._rates = TokenRates()
        self._alternates = False
        self._closed = threading.Event()
        self._recording = threading.Lock()
        if started_after_us:
            with store.transaction() as transaction:
                transaction.set_cursor(self._key, self._saved)

    def start_poll(self) -> bool:
        """Start a poll in the background. Returns False if none is due, or the last one is still running."""
        for call in (self.poll, self._extra_polls):
            if call.running:
                return False
            if (outcome := call.take()) and outcome.error:
                log.error("backend %s: %s", self.target.name, as_failure(self.target.name, outcome.error))
        return time.monotonic() >= self._skip_until and self.poll.start()

    def close(self) -> None:
        """Stop counting.

        A poll that is still running records nothing, so a new poller may take the cursor.
        """
        with self._recording:
            self._closed.set()

    def forget_engine(self) -> None:
        """Treat this port of a range as unused again, until a server answers on it."""
        self._engine, self.up_at = UNKNOWN, time.monotonic()

    def _poll(self) -> None:
        reading = self._read()
        now = time.monotonic()
        result = count_growth(self._saved.cursor, reading)
        self._alternates = (self._alternates or result.alternates) and not reading.stopped
        if self._alternates and not reading.problem:
            problem = "several servers take turns to answer at this address, so its token counts are wrong"
            reading = replace(reading, problem=problem, fix="name each one, not their balancer")
        with self._recording:
            if not self._closed.is_set():
                reading, result = self._without_duplicates(reading, result)
            rates = self._rates.rates(reading, result.growth, now)
            status = BackendStatus(self.target.config.pool, self.target.name, self._engine, reading, *rates)
            if not self._closed.is_set():
                self._record(status, result, now)
        self.status = status
        if reading.state is not State.DOWN:
            self.up_at = now

    def _without_duplicates(
        self, reading: BackendReading, result: CountResult
    ) -> tuple[BackendReading, CountResult]:
        """Remove the figures of models that another backend already counts.

        The cursor still follows them, so that this backend can take over without a gap.
        """
        rivals = self._rivals(reading, result.cursor)
        if rivals.keys().isdisjoint(model.name for model in reading.models) or not reading.state.is_up:
            return reading, result
        models = tuple(
            replace(model, running=None, waiting=None, raw={}, birth="") if model.name in rivals else model
            for model in reading.models
        )
        problem = f"the same server answers at {min(rivals.values())}, and its tokens are counted there"
        fix = "give the server's own address in llm.backends, or set llm.discover to false"
        fix += ", then restart gputally"
        growth = {model: amounts for model, amounts in result.growth.items() if model not in rivals}
        return replace(reading, problem=problem, fix=fix, models=models), result._replace(growth=growth)

    def _rivals(self, reading: BackendReading, cursor: TokenCursor) -> dict[str, str]:
        """For each model that another backend counts, that backend's name."""
        name, discovered = self.target.name, self.target.origin == "discovered"
        if self._engine in ("llama.cpp", llama_swap.NAME):
            return self._duplicates.settle(name, cursor.meters, discovered=discovered)
        signature = reading.signature if reading.state is State.UP else None
        rival = self._duplicates.by_signature.rival(name, signature, discovered=discovered)
        return {model.name: rival for model in reading.models if rival}

    def _regular_poll(self) -> None:
        self._poll()
        if self._extra_poll_in() is not None:
            self._extra_polls.start()

    def _poll_while_due(self) -> None:
        """Poll between the regular polls, for a model that would otherwise fall asleep unseen."""
        while (pause := self._extra_poll_in()) is not None:
            time.sleep(max(pause, 0.05))  # a MonotonicEvent would hold two descriptors for each backend
            if self._closed.is_set():
                return
            self._poll()

    def _extra_poll_in(self) -> float | None:
        """Seconds until the reader needs another poll, if that is before the next regular one."""
        due = self.status.reading.look_again if self.status else None
        pause = POLL_SECONDS if due is None else due - time.monotonic()
        return pause if pause < POLL_SECONDS else None

    def _read(self) -> BackendReading:
        """Detect the engine if need be, and read the server. A failure is returned as a reading."""
        server = self.target.server
        # The server's own command line beats the configuration, whose entry may cover a range of servers.
        sleep_seconds = server.command.sleep_seconds if server else self.target.config.sleep_idle_seconds
        try:
            if self._reader is None:
                self._engine, self._reader = self._detect()
            workers = tuple(server.workers.values()) if server and not server.inside else ()
            return self._reader.read(Hints(sleep_seconds, bool(server), workers))
        except BackendFailure as error:
            if isinstance(error, Unrecognised) and not server:
                self._skip_until = time.monotonic() + UNKNOWN_ENGINE_SECONDS
            reading = error.reading
        except Exception as error:  # noqa: BLE001 - it costs only this backend
            failure = as_failure(self.target.name, error)
            reading = BackendReading(State.DOWN, f"polling {failure.cause}", failure.fix)
        if reading.state is State.DOWN:
            self._reader = None  # another engine may take the port
        return reading

    def _detect(self) -> tuple[str, EngineReader]:
        """The engine's name, and a reader for it. Raises BackendFailure."""
        if upstream := llama_swap.split_upstream(self.target.endpoint.prefix):
            swap = self._client.under(upstream[0])
            if llama_swap.may_be_there(swap.request("/running")):
                return llama_swap.NAME, swap_reader(swap, time.monotonic, upstream[1])
        engine = detect(self._client)
        return engine.name, engine.reader(self._client, time.monotonic)

    def _record(self, status: BackendStatus, result: CountResult, now: float) -> None:
        """Add the growth to the counters and move the cursor, in one transaction."""
        saved = _SavedBackend(status.engine, result.cursor)
        before = self.status.reading if self.status else None
        # Save at once what a later poll could not recover: a first poll, or a process's start or end.
        urgent = result.lost or before is None or _alive(before) != _alive(status.reading)
        if urgent or saved != self._saved or now >= self._touch_at:
            with self._store.transaction(urgent=urgent) as transaction:
                for sample in counter_samples(status, result.growth):
                    transaction.add(*sample)
                transaction.set_cursor(self._key, saved)
            self._saved, self._touch_at = saved, now + TOUCH_SECONDS


def _alive(reading: BackendReading) -> set[str]:
    return {model.name for model in reading.models if not model.stopped}
