"""The nginx collector: counts the requests in the access logs."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence

from gputally.collectors import Context
from gputally.common.findings import Finding
from gputally.config import Config
from gputally.config.nginx import LogConfig
from gputally.ledger.clients import ClientLedger
from gputally.ledger.requests import RequestLedger
from gputally.series import clean_label
from gputally.series.http import LOG_LINES, LOG_UNPARSED_LINES
from gputally.sources.nginx.clients import ClientNames, NamesFile
from gputally.sources.nginx.findings import examine
from gputally.sources.nginx.follower import LogCursor
from gputally.sources.nginx.reader import LogReader

POLL_SECONDS = 1.0
_CURSOR = "nginx"
_DIGEST_KEY = "nginx/digest"
_QUIET_PASSES = 3600  # how often a quiet log's counters get a 0, so that they do not expire


class NginxCollector:
    deadline = 30.0

    def __init__(self, context: Context) -> None:
        self._store = context.store
        self._cursor = self._store.cursor(_CURSOR, LogCursor)
        self._reader = LogReader(context.config.nginx, self._cursor)
        self._names_files: list[NamesFile] = []
        self._ledgers = {
            path: RequestLedger(log.pool, log.routes, self._client_ledger(log))
            for path, log in self._reader.logs.items()
        }
        self._passes, self._warmed_up = 0, context.warmed_up

    @property
    def interval(self) -> float:
        return 0.0 if self._reader.behind else POLL_SECONDS

    def collect(self) -> Sequence[Finding]:
        problems = [finding for file in self._names_files if (finding := file.refresh())]
        lines: Counter[str] = Counter()
        unparsed: Counter[str] = Counter()
        for path, parsed in self._reader.batch():
            lines[path] += parsed.lines
            unparsed[path] += parsed.unparsed
            for requests in parsed.requests:
                self._ledgers[path].add(requests)
        cursor = self._reader.cursor()
        if cursor != self._cursor or self._passes % _QUIET_PASSES == 0:
            # A cursor that moved with no lines is a first look or a rotation. Save it now: a restart could
            # not repeat it.
            with self._store.transaction(urgent=self._reader.unrepeatable or not lines) as transaction:
                for path, ledger in self._ledgers.items():
                    ledger.flush(transaction, self._store)
                    transaction.add(LOG_LINES, (clean_label(path),), lines[path])
                    transaction.add(LOG_UNPARSED_LINES, (clean_label(path),), unparsed[path])
                transaction.set_cursor(_CURSOR, cursor)
            self._cursor = cursor
        self._passes += 1
        if not self._reader.behind:
            self._warmed_up.add("nginx")
        return [*self._reader.findings(), *problems]

    def close(self) -> None:
        self._reader.close()

    def _client_ledger(self, log: LogConfig) -> ClientLedger | None:
        if not log.client:
            return None
        names = ClientNames(log.client, self._digest_key())
        if log.client_names:
            self._names_files.append(NamesFile(log.client_names, names))
        return ClientLedger(names, log.client_limit)

    def _digest_key(self) -> bytes:
        """What keeps a digest from being tried against guessed keys. It is saved with the counters."""
        key = self._store.cursor(_DIGEST_KEY, bytes)
        if key is None:
            with self._store.transaction(urgent=True) as transaction:
                transaction.set_cursor(_DIGEST_KEY, key := os.urandom(32))
        return key


def create(context: Context) -> NginxCollector:
    return NginxCollector(context)


def check(config: Config) -> Iterable[Finding]:
    return examine(config.nginx)
