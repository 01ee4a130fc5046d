"""Pushes the files that the Hub lacks. It never replaces another machine's day."""

import datetime
import posixpath
import shutil
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

from gputally.archive.card import ArchiveCard
from gputally.archive.compare import has_grown
from gputally.archive.detail_rows import read_day
from gputally.archive.layout import (
    CARD,
    Day,
    dates_of,
    days_on_disk,
    is_detail,
    is_lone,
    lone_files,
    with_site,
)
from gputally.archive.sharing import differs, hub_usage, is_ours, name_taken, take_new_name
from gputally.archive.store import Say, Store, checksum, opened, read_card, short_checksum
from gputally.archive.usage_rows import Damaged
from gputally.common.errors import Failure, UsageFailure
from gputally.common.files import MAX_TEXT_BYTES, replacing
from gputally.common.text import counted
from gputally.config.archive import ArchiveConfig
from gputally.hub.dataset import Commit, Dataset, HubFailure
from gputally.hub.messages import Listing
from gputally.reports.wording import day_ranges

# The Hub advises 100 files a commit, and gives up on one that takes a minute.
MAX_COMMIT_FILES = 100
MAX_COMMIT_BYTES = 32 << 20
MAX_FOLDER_FILES = 10_000  # the Hub's own limit

_ATTRIBUTES = ".gitattributes"
# Without these the Hub adds a line for each workbook, and the file outgrows its limit.
_LFS_RULES = tuple(f"*.{kind} filter=lfs diff=lfs merge=lfs -text".encode() for kind in ("xlsx", "xls"))


def require_repo(config: ArchiveConfig) -> str:
    if not config.repo:
        raise UsageFailure("No repo is configured", "set archive.repo to a dataset such as acme/gpu-usage")
    return config.repo


def push_query(config: ArchiveConfig, file: Path, say: Say) -> None:
    """Archive and push a file of `snapshot --push`, replacing an earlier one of the same name."""
    repo = require_repo(config)
    path = f"queries/{with_site(file.name, config.site)}"
    if not is_lone(path):
        raise UsageFailure(f"The archive cannot hold a file named {file.name!r}", "give it a plain name")
    with opened(config, say) as store, Dataset(repo, config.timeout) as hub:
        store.journal.replace.add(path)
        store.save_journal()
        with store.writing(path) as target, file.open("rb") as source, replacing(target) as copy:
            shutil.copyfileobj(source, copy)
        say(f"Kept as {target}.")
        push(store, hub, say)


def push(store: Store, hub: Dataset, say: Say) -> None:
    """Push all that can be pushed, then raise Failure for what could not."""
    plan = PushPlan(store, hub)
    card_failure: Failure | None = store.bad_card

    def commits(listing: Listing) -> Iterator[Commit]:
        refuse_public(store.config, listing)
        card = hub_card(store, hub, listing)
        extras = {} if card_failure else _settle_card(store, card)
        take_new_name(store, hub, listing, say)
        plan.make(listing)
        if any(
            path.endswith((".xlsx", ".xls")) for files in (*plan.days.values(), plan.lone) for path in files
        ):
            extras |= _attributes(store, hub, listing)
        return plan.commits(extras)

    try:
        sent = hub.push(commits)
    except HubFailure as failure:
        if failure.path != CARD:
            raise
        card_failure = failure
        sent = hub.push(commits)
    if not card_failure:
        store.journal.card = checksum(store.card.data)
    _record(store, plan)
    for note in plan.notes:
        say(note)
    failures = [*plan.failures, *filter(None, [card_failure])]
    if count := len(set(sent) - {_ATTRIBUTES}):
        say(f"Pushed {counted(count, 'file')} to {hub.repo}.")
    elif not failures:
        say(f"{hub.repo} has all that is here.")
    for other in failures[1:]:
        say(str(other))
    if failures:
        raise failures[0]


def _record(store: Store, plan: "PushPlan") -> None:
    journal = store.journal
    journal.pushed |= {
        day.date: short_checksum(store.root / day.usage)
        for day, paths in plan.days.items()
        if day.site == store.site and day.usage in paths
    }
    journal.unpushed = dates_of(plan.held_back, store.site)
    journal.replace &= {day.usage for day in plan.held_back}
    journal.grown &= journal.unpushed
    store.save_journal()


def refuse_public(config: ArchiveConfig, listing: Listing) -> None:
    if not listing.private and not config.allow_public:
        raise Failure(
            f"{config.repo} is public, and the archive names users",
            "make the repo private, or set archive.allow_public to true",
        )


def hub_card(store: Store, hub: Dataset, listing: Listing) -> ArchiveCard:
    """The Hub's dataset card. Raises Failure if its archive is from a later release."""
    origin, remote = f"{CARD} in {hub.repo}", listing.files.get(CARD)
    if not remote:
        return ArchiveCard(b"", origin)
    if remote.equals(store.root / CARD):
        return store.card
    if remote.size > MAX_TEXT_BYTES:
        raise Failure(f"{origin} is over the limit of 1 MiB", "shorten it")
    hub.download(listing, {CARD: store.scratch}, store.scratch.parent)
    return read_card(store.scratch, origin)


class _Verdict(Enum):
    SEND = auto()
    KEEP = auto()  # both copies stay as they are
    TAKEN = auto()  # the Hub's is another machine's


class PushPlan:
    """What a push would send."""

    def __init__(self, store: Store, hub: Dataset) -> None:
        self._store, self._hub = store, hub
        self.days: dict[Day, list[str]] = {}
        self.lone: list[str] = []
        self.held_back: set[Day] = set()
        self.notes: list[str] = []
        self.failures: list[Failure] = []

    def make(self, listing: Listing) -> None:
        self.days, self.held_back, self.notes, self.failures = {}, set(), [], []
        root, differing, taken = self._store.root, set(), []
        for day in sorted(days_on_disk(root)):
            verdict = self._verdict(day, listing) if differs(self._store, listing, day) else _Verdict.SEND
            if verdict is _Verdict.TAKEN:
                taken.append(day)
            elif verdict is _Verdict.KEEP:
                differing.add(day.date)
            elif (wanted := self._wanted(day, listing)) and self._is_whole(day):
                self.days[day] = wanted
        if taken:
            # Any further day under this name might take the place of the other machine's.
            self._hold_back([*taken, *(day for day in self.days if day.site == self._store.site)])
            self.failures.append(name_taken(self._hub.repo, taken))
        replace = self._store.journal.replace
        lone = self._allowed(lone_files(root), listing)
        self.lone = [path for path in lone if path in replace or path not in listing.files]
        self._keep_to_the_folder_limit(listing)
        if differing:
            self.notes.append(
                f"The Hub's copy of {day_ranges(sorted(differing))} differs from ours, and stays:"
                " `gputally restore --force` takes it, and `gputally export --force --date DAY` replaces it."
            )

    def commits(self, extras: dict[str, Path]) -> Iterator[Commit]:
        """Group the files into as few commits as the limits allow, without splitting a day."""
        root = self._store.root
        groups = [(day.date, paths) for day, paths in self.days.items()]
        files, size = dict(extras), 0
        dates: list[datetime.date] = []
        for date, paths in (*groups, *((None, [path]) for path in self.lone)):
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
            folders = sorted({path.partition("/")[0] for path in self.lone})
            return f"Add {' and '.join(folders)}" if folders else "Update the card"
        span = str(dates[0]) if dates[0] == dates[-1] else f"{dates[0]} to {dates[-1]}"
        return f"Archive {span}" + (f" from {self._store.site}" if self._store.site else "")

    def _verdict(self, day: Day, listing: Listing) -> _Verdict:
        """Decide what to do with a day that differs from the Hub's copy."""
        store, journal = self._store, self._store.journal
        if day.site != store.site or not (ours := store.usage(day)):
            return _Verdict.KEEP
        forced = day.usage in journal.replace
        if not (theirs := hub_usage(store, self._hub, listing, day)):
            return _Verdict.SEND if forced else _Verdict.KEEP
        if not is_ours(store, theirs, ours):
            return _Verdict.KEEP if day.date in journal.restored else _Verdict.TAKEN
        grown = day.date in journal.grown and not has_grown(theirs, ours)
        return _Verdict.SEND if forced or grown else _Verdict.KEEP

    def _wanted(self, day: Day, listing: Listing) -> list[str]:
        journal = self._store.journal
        again = day.usage in journal.replace or (day.site == self._store.site and day.date in journal.grown)
        # Without its usage file the day is not on the Hub, even if some of its other files are.
        whole = again or day.usage not in listing.files
        present = [path for path in day.paths if (self._store.root / path).is_file()]
        return [path for path in self._allowed(present, listing) if whole or path not in listing.files]

    def _allowed(self, paths: list[str], listing: Listing) -> list[str]:
        details = listing.private or self._store.config.allow_public_details
        return [path for path in paths if details or not is_detail(path)]

    def _hold_back(self, days: list[Day]) -> None:
        self.held_back.update(days)
        self.days = {day: paths for day, paths in self.days.items() if day not in self.held_back}

    def _keep_to_the_folder_limit(self, listing: Listing) -> None:
        counts = Counter(map(posixpath.dirname, listing.files))
        full: set[str] = set()

        def fits(paths: list[str]) -> bool:
            more = Counter(posixpath.dirname(path) for path in paths if path not in listing.files)
            over = {folder for folder in more if counts[folder] + more[folder] > MAX_FOLDER_FILES}
            full.update(over)
            counts.update({} if over else more)
            return not over

        self._hold_back([day for day, paths in self.days.items() if not fits(paths)])
        self.lone = [path for path in self.lone if fits([path])]
        if full:
            self.failures.append(
                Failure(
                    f"{min(full)}/ in {self._hub.repo} has reached the Hub's limit of {MAX_FOLDER_FILES:,}"
                    " files in a folder, so the rest stays on this disk",
                    "give some sites another archive.repo",
                )
            )

    def _is_whole(self, day: Day) -> bool:
        if day.site == self._store.site and day.date in self._store.journal.writing:
            self.held_back.add(day)
        else:
            try:
                read_day(self._store.root, day)
            except Damaged as damage:
                self.held_back.add(day)
                fix = f"`gputally export --force --date {day.date}` writes it again"
                self.notes.append(f"{damage.cause}, and is not pushed: {fix}.")
        return day not in self.held_back


def _settle_card(store: Store, card: ArchiveCard) -> dict[str, Path]:
    """Merge our card with the Hub's, keeping edits from either side, and return it for the commit."""
    agreed = checksum(card.data)
    if store.card_is_edited():
        card = card.joined(store.card) if card.data and agreed != store.journal.card else store.card
    store.save_card(card.completed())
    return {CARD: store.root / CARD}


def _attributes(store: Store, hub: Dataset, listing: Listing) -> dict[str, Path]:
    """The repo's .gitattributes with our LFS rules added, for the commit, if it lacks them."""
    remote = listing.files.get(_ATTRIBUTES)
    if not remote or remote.size > MAX_TEXT_BYTES:
        return {}
    hub.download(listing, {_ATTRIBUTES: store.scratch}, store.scratch.parent)
    lines = store.scratch.read_bytes().splitlines()
    patterns = {word for line in lines for word in line.split()[:1]}
    if not (missing := [rule for rule in _LFS_RULES if rule.split()[0] not in patterns]):
        return {}
    store.write(store.scratch.name, b"\n".join([*lines, *missing, b""]))
    return {_ATTRIBUTES: store.scratch}
