"""Detects two machines that push to one repo under the same site name, and moves our days to a new name."""

import shutil
from pathlib import Path
from typing import BinaryIO

import msgspec

from gputally.archive.compare import has_grown, same_fleet
from gputally.archive.layout import Day, days_on_disk
from gputally.archive.store import Say, Store, read_if_whole, short_checksum
from gputally.common.errors import Failure
from gputally.common.export_journal import Journal, journal_path, read_journal
from gputally.common.files import replacing
from gputally.hub.dataset import Dataset
from gputally.hub.messages import Listing
from gputally.reports.wording import day_ranges
from gputally.usage.tables import DayUsage


def differs(store: Store, listing: Listing, day: Day) -> bool:
    """Whether the Hub has this day, with a usage file that differs from the disk's."""
    remote = listing.files.get(day.usage)
    return remote is not None and not remote.equals(store.root / day.usage)


def hub_usage(store: Store, hub: Dataset, listing: Listing, day: Day) -> DayUsage | None:
    """The Hub's copy, whose file is left in `store.scratch`. None where it is damaged."""
    hub.download(listing, {day.usage: store.scratch}, store.scratch.parent)
    return read_if_whole(store.scratch, day)


def is_ours(store: Store, theirs: DayUsage, ours: DayUsage) -> bool:
    """Whether the copy that `hub_usage` just fetched is of our GPUs, or is the very file that we pushed."""
    return same_fleet(ours, theirs) or store.journal.pushed.get(ours.day) == short_checksum(store.scratch)


def name_taken(repo: str, days: list[Day]) -> Failure:
    return Failure(
        f"{repo} holds another machine's GPUs for {day_ranges(sorted({day.date for day in days}))} under the"
        " same name, so ours stay on this disk",
        "set archive.site to a name of this machine's own, and the next export pushes them under it",
    )


def made_here(store: Store, day: Day) -> bool:
    """Whether this machine may have made a day: it was not restored, and its site has run here."""
    journal = _journal_of(store, day.site)
    return journal is not None and day.date not in journal.restored


def days_to_rename(store: Store, hub: Dataset, listing: Listing) -> list[Day]:
    """This machine's days under an earlier name that another has taken, if the Hub lacks them."""
    on_disk = sorted(days_on_disk(store.root))
    found = []
    for site in sorted({day.site for day in on_disk} - {store.site}):
        if not (journal := _journal_of(store, site)):
            continue
        days = [day for day in on_disk if day.site == site and day.date not in journal.restored]
        taken = [day for day in days if differs(store, listing, day) and _is_taken(store, hub, listing, day)]
        if taken:
            # Those that show the conflict go last, so that a run cut short is taken up again.
            found += [day for day in days if day.usage not in listing.files and store.usage(day)] + taken
    return found


def take_new_name(store: Store, hub: Dataset, listing: Listing, say: Say) -> None:
    if moved := [day.date for day in days_to_rename(store, hub, listing) if _rename(store, day)]:
        say(f"Moved {day_ranges(sorted(moved))} to this site's name, since another machine has the old one.")


def _journal_of(store: Store, site: str) -> Journal | None:
    if site == store.site:
        return store.journal
    try:
        return read_journal(journal_path(store.config, site))
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        return Journal()


def _is_taken(store: Store, hub: Dataset, listing: Listing, day: Day) -> bool:
    ours, theirs = store.usage(day), hub_usage(store, hub, listing, day)
    return ours is not None and theirs is not None and not same_fleet(ours, theirs)


def _rename(store: Store, old: Day) -> bool:
    new = Day(old.date, store.site)
    usage, there = store.usage(old), store.usage(new)
    if not usage or (there and not same_fleet(usage, there)):
        return False
    if not there or has_grown(usage, there):
        store.journal.unpushed.add(new.date)
        store.journal.skipped.discard(new.date)
        store.save_journal()
        for source, path in zip(old.paths, new.paths, strict=True):
            if (store.root / source).is_file():
                with store.writing(path) as target, replacing(target) as copy:
                    _copy_as(store.root / source, copy, new.site)
    for path in old.paths:
        with store.writing(path) as target:
            target.unlink(missing_ok=True)
    return True


def _copy_as(source: Path, copy: BinaryIO, site: str) -> None:
    """Copy a file under a new site name. Rows are edited as JSON, to keep what this release does not know."""
    with source.open("rb") as file:
        if source.suffix != ".jsonl":
            shutil.copyfileobj(file, copy)
            return
        for line in file:
            try:
                row = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
            except (msgspec.DecodeError, RecursionError):
                copy.write(line)
            else:
                copy.write(msgspec.json.encode({**row, "site": site}) + b"\n")
