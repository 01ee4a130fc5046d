"""The log collector in this process, and lines to feed it."""

import itertools
from pathlib import Path

import msgspec

from gputally.collectors import Context
from gputally.collectors.nginx import create
from gputally.config import Config
from gputally.config.nginx import LogConfig, parse_format
from gputally.ledger.requests import RequestLedger
from gputally.ledger.store import MetricStore, SavedState
from gputally.series import http
from tests.rigs.programs import ROOT

SAMPLES = ROOT / "tests/sources/nginx/samples"
_serial = itertools.count()


def lines(count=1, *, uri="/v1/completions", method="POST", status=200, seconds=0.5, time=None):
    """In the pipe format. No two are alike."""
    time = time or "2026-12-25T05:45:33+00:00"
    return "".join(
        f"{time}|{method}|{uri}|{status}|{next(_serial)}|{seconds:.3f}\n" for _ in range(count)
    ).encode()


def append(path, data):
    with Path(path).open("ab") as file:
        file.write(data)


def restarted(store):
    """The store as it comes back from disk."""
    return MetricStore(
        lambda: 0.0, msgspec.json.decode(msgspec.json.encode(store.saved_state()), type=SavedState)
    )


class Watcher:
    """It looks once at once. Each log is a path or a LogConfig."""

    def __init__(self, *logs):
        self.store = MetricStore(lambda: 0.0)
        self._collector = None
        self.restart(*logs)
        self.poll()

    def restart(self, *logs):
        if self._collector:
            self.close()
        if logs:
            self._logs = tuple(log if isinstance(log, LogConfig) else LogConfig(path=log) for log in logs)
        self.store = restarted(self.store)
        self._collector = create(Context(Config(nginx=self._logs), self.store))

    def close(self):
        self._collector.close()

    def poll(self):
        """Read all there is, and return the requests counted so far."""
        self.findings = self._collector.collect()
        while self._collector.interval == 0:
            self.findings = self._collector.collect()
        return self.total(http.REQUESTS)

    def total(self, metric):
        return sum(self.store.values(metric).values())

    def series(self, metric):
        """By its labels after `pool`, joined with spaces."""
        return {" ".join(labels[1:]): value for labels, value in self.store.values(metric).items()}


def counted(folder, data, log_format="auto", routes=()):
    """A watcher that has read `data` and nothing else."""
    path = folder / f"{next(_serial)}.log"
    watcher = Watcher(LogConfig(path=path, format=parse_format(log_format), routes=routes))
    append(path, data if isinstance(data, bytes) else data.encode())
    watcher.poll()
    watcher.close()
    return watcher


def strict_json(text):
    """Unlike Python's own reader, it refuses NaN and Infinity."""
    return msgspec.json.decode(text)


def tallied(*parts):
    store, tally = MetricStore(lambda: 0.0), RequestLedger("")
    for requests in (requests for part in parts for requests in part.requests):
        tally.add(requests)
    with store.transaction() as transaction:
        tally.flush(transaction, store)
    return store.values(http.REQUESTS)
