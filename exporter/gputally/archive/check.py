"""For `gputally check`: the archive on disk, and the Hub's token and repo. It changes nothing."""

from collections.abc import Iterator

from gputally.archive.detail_rows import read_day
from gputally.archive.layout import archived, dates_of, days_on_disk
from gputally.archive.push import PushPlan, refuse_public
from gputally.archive.store import Store, opened_read_only
from gputally.archive.usage_rows import Damaged
from gputally.common.files import can_write_in
from gputally.common.findings import Finding, Level
from gputally.common.text import counted
from gputally.config import Config
from gputally.config.archive import ArchiveConfig
from gputally.hub.dataset import Dataset

_HUB_SECONDS = 30.0


def check(config: Config) -> Iterator[Finding]:
    """Check the disk and the Hub. Raises Failure for what would stop the export."""
    yield from _disk(config.archive)
    yield from _hub(config.archive)


def _disk(config: ArchiveConfig) -> Iterator[Finding]:
    root = config.directory
    if not can_write_in(root):
        fix = "run as the export's user, or set archive.directory to a folder that this user can write"
        yield Finding(
            Level.FAILED if config.repo else Level.WARNING, "archive", f"{root} cannot be written", fix
        )
        return
    notes: list[str] = []
    store = Store(config, notes.append)
    if store.bad_card:
        yield Finding.from_failure(Level.FAILED, "archive", store.bad_card)
    yield from (Finding(Level.WARNING, "archive", note.rstrip(".")) for note in notes)
    days = sorted(days_on_disk(root))
    held = f"{counted(len(days), 'day')}, up to {days[-1].date}" if days else "no day yet"
    yield Finding(Level.OK, "archive", f"{root} holds {held}")
    for day in days:
        try:
            read_day(root, day)
        except Damaged as damage:
            fix = f"run `gputally restore --force` or `gputally export --force --date {day.date}`"
            yield Finding(Level.FAILED, "archive", damage.cause, fix)
    if store.journal.succeeded is False:
        yield Finding(Level.WARNING, "archive", "the last export failed", "run `gputally export` to see why")


def _hub(config: ArchiveConfig) -> Iterator[Finding]:
    if not config.repo:
        yield Finding(Level.ABSENT, "hub", "no archive.repo is configured, so the archive stays on this disk")
        return
    with (
        Dataset(config.repo, _HUB_SECONDS, tries=2) as hub,
        opened_read_only(config, lambda _: None) as store,
    ):
        if not (listing := hub.listing()):
            hub.check_token()
            yield Finding(
                Level.OK, "hub", f"the token is valid, and the first push will create {config.repo}"
            )
            return
        refuse_public(config, listing)
        hub.check_writable()
        plan = PushPlan(store, hub)
        plan.make(listing)
    days = archived(listing.files)
    yield from (Finding.from_failure(Level.FAILED, "hub", failure) for failure in plan.failures)
    if elsewhere := dates_of(days - days_on_disk(config.directory), store.site):
        text = (
            f"{config.repo} has {counted(len(elsewhere), 'day')} under this site's name that this disk lacks"
        )
        fix = "run `gputally restore`, or set archive.site if they are another machine's"
        yield Finding(Level.WARNING, "hub", text, fix)
    yield Finding(
        Level.OK, "hub", f"{config.repo} holds {counted(len(days), 'day')}, and the token may write to it"
    )
