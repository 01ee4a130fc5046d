"""Sends what is on disk and not on the Hub. A day that the Hub has is replaced only on request."""

import datetime
import shutil
from collections.abc import Iterator
from pathlib import Path

from gputally.archive.card import Card
from gputally.archive.layout import CARD, Day, counted, days_on_disk, is_query, with_site
from gputally.archive.store import Say, Store, checksum, opened, read_card
from gputally.archive.usage_rows import Damaged, read_usage
from gputally.config.archive import ArchiveConfig
from gputally.errors import Failure, UsageFailure
from gputally.files import MAX_TEXT_BYTES, replacing
from gputally.hub.dataset import Commit, Dataset
from gputally.hub.messages import Listing
from gputally.reports.wording import day_ranges

# The Hub advises 100 files a commit, and gives up on one that takes a minute.
MAX_COMMIT_FILES = 100
MAX_COMMIT_BYTES = 32 << 20

_ATTRIBUTES = ".gitattributes"
# Without these the Hub adds a line for each workbook, and the file outgrows its limit.
_LFS_RULES = tuple(f"*.{kind} filter=lfs diff=lfs merge=lfs -text".encode() for kind in ("xlsx", "xls"))


def require_repo(config: ArchiveConfig) -> str:
    if not config.repo:
        raise UsageFailure("No repo is configured: set archive.repo to a dataset such as acme/gpu-usage.")
    return config.repo


def push_query(config: ArchiveConfig, file: Path, say: Say) -> None:
    """For `snapshot --push`. It takes the place of an earlier file of the same name."""
    repo = require_repo(config)
    path = f"queries/{with_site(file.name, config.site or '')}"
    if not is_query(path):
        raise UsageFailure(f"The archive cannot hold a file named {file.name!r}: give it a plain name.")
    with opened(config, say) as store, Dataset(repo, config.timeout) as hub:
        store.journal.replace.add(path)
        store.save_journal()
        with store.writing(path) as target, file.open("rb") as source, replacing(target) as copy:
            shutil.copyfileobj(source, copy)
        say(f"Kept as {target}.")
        push(store, hub, say)


def push(store: Store, hub: Dataset, say: Say) -> None:
    plan = Plan(store)

    def commits(listing: Listing) -> Iterator[Commit]:
        refuse_public(store.config, listing)
        extras = _settle_card(store, hub, listing)
        plan.make(listing)
        if any(path.startswith("reports/") for files in plan.days.values() for path in files):
            extras |= _attributes(store, hub, listing)
        return plan.commits(extras)

    sent = hub.push(commits)
    store.journal.card = checksum(store.card.data)
    store.journal.unpushed = {day.date for day in plan.held_back if day.site == store.site}
    store.journal.replace &= {day.usage for day in plan.held_back}
    store.save_journal()
    for note in plan.notes:
        say(note)
    count = len(set(sent) - {_ATTRIBUTES})
    say(f"Pushed {counted(count, 'file')} to {hub.repo}." if count else f"{hub.repo} has all that is here.")


def refuse_public(config: ArchiveConfig, listing: Listing) -> None:
    if not listing.private and not config.allow_public:
        raise Failure(
            f"{config.repo} is public, and the archive names users: make the repo private,"
            " or set archive.allow_public to true."
        )


def hub_card(store: Store, hub: Dataset, listing: Listing) -> Card:
    """Raises Failure where the Hub's archive is of a later release."""
    origin, remote = f"{CARD} in {hub.repo}", listing.files.get(CARD)
    if not remote:
        return Card(b"", origin)
    if remote.equals(store.root / CARD):
        return store.card
    if remote.size > MAX_TEXT_BYTES:
        raise Failure(f"{origin} is over the limit of 1 MiB: shorten it.")
    hub.download(listing, {CARD: store.scratch})
    return read_card(store.scratch, origin)


class Plan:
    """What a push would send."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.days: dict[Day, list[str]] = {}
        self.queries: list[str] = []
        self.held_back: set[Day] = set()
        self.notes: list[str] = []

    def make(self, listing: Listing) -> None:
        self.days, self.held_back, self.notes = {}, set(), []
        root, differing = self._store.root, []
        for day in sorted(days_on_disk(root)):
            present = [path for path in day.paths if (root / path).is_file()]
            if self._differs(day.usage, listing):
                differing.append(day.date)
            elif (wanted := self._wanted(present, day.usage, listing)) and self._is_whole(day):
                self.days[day] = wanted
        queries = sorted(f"queries/{file.name}" for file in root.glob("queries/*") if file.is_file())
        self.queries = [path for path in queries if is_query(path) and self._wanted([path], path, listing)]
        if differing:
            self.notes.append(
                f"The Hub's copy of {day_ranges(sorted(set(differing)))} differs from ours, and stays:"
                " `gputally restore --force` takes it, and `gputally export --force --date DAY` replaces it."
            )

    def commits(self, extras: dict[str, Path]) -> Iterator[Commit]:
        """Few, and a day is never split between two."""
        root = self._store.root
        groups = [(day.date, paths) for day, paths in self.days.items()]
        files, size = dict(extras), 0
        dates: list[datetime.date] = []
        for date, paths in (*groups, *((None, [path]) for path in self.queries)):
            more = sum((root / path).stat().st_size for path in paths)
            if size and (len(files) + len(paths) > MAX_COMMIT_FILES or size + more > MAX_COMMIT_BYTES):
                yield Commit(self._title(dates), files)
                files, dates, size = {}, [], 0
            files |= {path: root / path for path in paths}
            dates += [date] if date else []
            size += more
        yield Commit(self._title(dates), files)

    def _title(self, dates: list[datetime.date]) -> str:
        if not dates:
            return "Add queries" if self.queries else "Update the card"
        span = str(dates[0]) if dates[0] == dates[-1] else f"{dates[0]} to {dates[-1]}"
        return f"Archive {span}" + (f" from {self._store.site}" if self._store.site else "")

    def _differs(self, path: str, listing: Listing) -> bool:
        remote = None if path in self._store.journal.replace else listing.files.get(path)
        return remote is not None and not remote.equals(self._store.root / path)

    def _wanted(self, paths: list[str], key: str, listing: Listing) -> list[str]:
        # With no usage file the Hub does not have the day, whatever else of it lies there.
        whole = key in self._store.journal.replace or key not in listing.files
        return [path for path in paths if whole or path not in listing.files]

    def _is_whole(self, day: Day) -> bool:
        if day.site == self._store.site and day.date in self._store.journal.writing:
            self.held_back.add(day)
        else:
            try:
                read_usage(self._store.root / day.usage, day)
            except Damaged as damage:
                self.held_back.add(day)
                mend = f"`gputally export --force --date {day.date}` writes it again"
                self.notes.append(f"{damage}, and is not pushed: {mend}.")
        return day not in self.held_back


def _settle_card(store: Store, hub: Dataset, listing: Listing) -> dict[str, Path]:
    """An edit on either side is kept, and edits on both are joined."""
    card = hub_card(store, hub, listing)
    agreed = checksum(card.data)
    if store.card_is_edited():
        card = card.joined(store.card) if card.data and agreed != store.journal.card else store.card
    store.save_card(card.completed())
    return {CARD: store.root / CARD}


def _attributes(store: Store, hub: Dataset, listing: Listing) -> dict[str, Path]:
    remote = listing.files.get(_ATTRIBUTES)
    if not remote or remote.size > MAX_TEXT_BYTES:
        return {}
    hub.download(listing, {_ATTRIBUTES: store.scratch})
    lines = store.scratch.read_bytes().splitlines()
    patterns = {word for line in lines for word in line.split()[:1]}
    if not (missing := [rule for rule in _LFS_RULES if rule.split()[0] not in patterns]):
        return {}
    store.write(store.scratch.name, b"\n".join([*lines, *missing, b""]))
    return {_ATTRIBUTES: store.scratch}
