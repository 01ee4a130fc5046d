"""Brings the archive back from the Hub, at one revision."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from gputally.archive.layout import CARD, Day, counted, day_of, is_query
from gputally.archive.push import hub_card, require_repo
from gputally.archive.store import Say, Store, checksum, opened
from gputally.archive.usage_rows import Damaged, read_usage
from gputally.config.archive import ArchiveConfig
from gputally.errors import Failure
from gputally.hub.dataset import Dataset
from gputally.hub.messages import Listing


def restore(config: ArchiveConfig, say: Say, *, force: bool) -> None:
    repo = require_repo(config)
    with opened(config, say) as store, Dataset(repo, config.timeout) as hub:
        listing = hub.listing()
        if not listing:
            raise Failure(
                f"The Hub shows no dataset {repo}: check archive.repo, and that the token may read it."
            )
        card = hub_card(store, hub, listing)
        wanted, differing = _choose(store, listing, force=force)
        targets = {path: _inside(store.root, path) for path in wanted}
        # Usage files last, so that a restore cut short leaves no day that only looks whole.
        for last in (False, True):
            hub.download(
                listing, {path: targets[path] for path in wanted if path.startswith("usage/") == last}
            )
        if CARD in listing.files and CARD not in differing:
            store.journal.card = checksum(card.data)
        restored = {day.date for path in wanted if (day := day_of(path)) and day.site == store.site}
        store.journal.replace -= set(wanted)
        store.journal.writing -= restored
        store.journal.unpushed -= restored
        store.save_journal()
    say(f"Restored {counted(len(wanted), 'file')} from {repo} at {listing.revision[:8]} into {store.root}.")
    for path in differing:
        say(f"Kept {path}, which differs from the Hub's.")
    if differing:
        raise Failure(
            f"Kept {counted(len(differing), 'file')} that the Hub has otherwise:"
            " run `gputally restore --force` to take the Hub's."
        )


def _choose(store: Store, listing: Listing, *, force: bool) -> tuple[list[str], list[str]]:
    """The paths to fetch, and those kept as they are. Only names that the archive uses count."""
    groups: dict[Day | str, list[str]] = defaultdict(list)
    for path, remote in sorted(listing.files.items()):
        group = day_of(path) or (path if path == CARD or is_query(path) else None)
        if group and not remote.equals(store.root / path):
            groups[group].append(path)
    wanted, differing = [], []
    for group, paths in groups.items():
        present = [path for path in paths if (store.root / path).exists()]
        if present and not force and (group != CARD or store.card_is_edited()):
            differing += present  # and the day's other files stay away, since they are of another run
            continue
        if isinstance(group, Day) and group.usage in present:
            with suppress(Damaged):  # a file in a newer format is not overwritten
                read_usage(store.root / group.usage, group)
        wanted += paths
    return wanted, differing


def _inside(root: Path, path: str) -> Path:
    if not (root / path).resolve().is_relative_to(root.resolve()):
        raise Failure(f"{root / path} leads out of the archive through a link: remove the link.")
    return root / path
