"""Where messages go: each URL of `notify`, under a name and a key that give nothing of it away."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gputally.common.errors import Failure, UsageFailure
from gputally.common.files import read_text
from gputally.common.notify_journal import DeliveryStatus, NotifyJournal
from gputally.config.notify import NotifyConfig, parse_service_url

MAX_URLS_IN_AN_ENTRY = 50
_HASH_ROUNDS = 50_000  # a URL may hold a password that a quick hash would let somebody guess


@dataclass(frozen=True)
class Destination:
    url: str = field(repr=False)
    place: str  # `2.1` for the second entry's first URL
    team: str | None
    topics: frozenset[str]

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0].lower()

    def __str__(self) -> str:
        return f"notify {self.place} ({self.scheme})"


class Destinations(NamedTuple):
    usable: list[Destination]
    broken: dict[str, Failure]  # by the number of an entry whose urls_file cannot be used


def destinations_of(entries: Sequence[NotifyConfig], topics: Collection[str] | None = None) -> Destinations:
    """The destinations that take any of `topics`. A URL that is listed twice for one team counts once."""
    found: dict[tuple[str, str | None], Destination] = {}
    broken: dict[str, Failure] = {}
    for number, entry in enumerate(entries, 1):
        if not (wanted := frozenset(topic for topic in entry.send if topics is None or topic in topics)):
            continue
        urls = list(entry.urls)
        try:
            urls += list(_urls_in(entry.urls_file)) if entry.urls_file else []
        except Failure as failure:
            broken[str(number)] = Failure(failure.cause, failure.fix)
        if len(urls) > MAX_URLS_IN_AN_ENTRY:
            cause = f"Only the first {MAX_URLS_IN_AN_ENTRY} of its URLs are used"
            broken[str(number)] = Failure(cause, "move the rest to another entry")
        for index, url in enumerate(urls[:MAX_URLS_IN_AN_ENTRY], 1):
            first = found.get((url, entry.team)) or Destination(url, f"{number}.{index}", entry.team, wanted)
            found[url, entry.team] = replace(first, topics=first.topics | wanted)
    return Destinations(list(found.values()), broken)


def register(destinations: Destinations, journal: NotifyJournal) -> dict[str, Destination]:
    """Give each destination a status in the journal, forget removed URLs, and return the rest by key."""
    keyed = {_key(one.url, one.team, journal.salt): one for one in destinations.usable}
    statuses = {key: journal.statuses.get(key) or DeliveryStatus() for key in keyed}
    for key, destination in keyed.items():
        statuses[key].place, statuses[key].scheme = destination.place, destination.scheme
    # While a file cannot be read, its URLs keep their statuses, or they would get their messages again.
    places = {one.place for one in keyed.values()}
    for key, status in journal.statuses.items():
        if status.place.partition(".")[1] and destinations.broken and status.place not in places:
            statuses.setdefault(key, status)
    for entry, failure in destinations.broken.items():
        statuses[entry] = DeliveryStatus(
            place=entry, scheme="urls_file", cause=failure.cause, fix=failure.fix
        )
    journal.statuses = statuses
    return keyed


def _urls_in(path: Path) -> Iterator[str]:
    lines = [(number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), 1)]
    given = [(number, line) for number, line in lines if line and not line.startswith("#")]
    if not given:
        raise UsageFailure(f"{path} has no URL", "write one on each line")
    for number, line in given:
        try:
            yield parse_service_url(line.partition(" #")[0].partition("\t#")[0].strip().strip("\"'"))
        except ValueError as error:
            raise UsageFailure(f"{path}, line {number}: {error}") from None


@lru_cache(1024)
def _key(url: str, team: str | None, salt: str) -> str:
    return hashlib.pbkdf2_hmac(
        "sha256", f"{url}\n{team or ''}".encode(), salt.encode(), _HASH_ROUNDS, 8
    ).hex()
