"""Downloads the archive from the Hub, at one revision."""

from collections import defaultdict
from pathlib import Path

from gputally.archive.compare import same_fleet
from gputally.archive.layout import CARD, Day, dates_of, day_of, is_lone
from gputally.archive.push import hub_card, require_repo
from gputally.archive.sharing import hub_usage, made_here, name_taken
from gputally.archive.store import Say, Store, checksum, opened
from gputally.common.errors import Failure
from gputally.common.text import counted
from gputally.config.archive import ArchiveConfig
from gputally.hub.dataset import Dataset
from gputally.hub.messages import Listing


def restore(config: ArchiveConfig, say: Say, *, force: bool) -> None:
    repo = require_repo(config)
    with opened(config, say) as store, Dataset(repo, config.timeout) as hub:
        listing = hub.listing()
        if not listing:
            raise Failure(
                f"The Hub shows no dataset {repo}", "check archive.repo, and that the token may read it"
            )
        card = hub_card(store, hub, listing)
        wanted, differing, taken = _choose(store, hub, listing, force=force)
        restored = dates_of(filter(None, map(day_of, wanted)), store.site)
        store.journal.restored |= {date for date in restored if Day(date, store.site).usage in wanted}
        store.save_journal()
        fetch(store, hub, listing, wanted)
        if CARD in listing.files and CARD not in differing:
            store.journal.card = checksum(card.data)
        store.journal.replace -= set(wanted)
        store.journal.writing -= restored
        store.journal.unpushed -= restored
        store.journal.grown -= restored
        store.save_journal()
    say(f"Restored {counted(len(wanted), 'file')} from {repo} at {listing.revision[:8]} into {store.root}.")
    for path in differing:
        say(f"Kept {path}, which differs from the Hub's.")
    if taken:
        raise name_taken(repo, taken)
    if differing:
        fix = "run `gputally restore --force` to take the Hub's"
        if force:
            fix = "the Hub's are damaged, and `gputally export --force --date DAY` replaces them"
        raise Failure(f"Kept {counted(len(differing), 'file')} of which the Hub has a different copy", fix)


def fetch(store: Store, hub: Dataset, listing: Listing, paths: list[str]) -> None:
    """Download these paths into the archive."""
    targets = {path: _inside(store.root, path) for path in paths}
    # Usage files last, so that a restore cut short leaves no day that only looks whole.
    for last in (False, True):
        hub.download(
            listing,
            {path: targets[path] for path in paths if path.startswith("usage/") == last},
            store.scratch.parent,
        )


def _choose(
    store: Store, hub: Dataset, listing: Listing, *, force: bool
) -> tuple[list[str], list[str], list[Day]]:
    """The paths to fetch, those kept as they are, and the days whose name another machine has taken."""
    groups: dict[Day | str, list[str]] = defaultdict(list)
    for path, remote in sorted(listing.files.items()):
        # Only names that the archive uses count.
        group = day_of(path) or (path if path == CARD or is_lone(path) else None)
        if group and not remote.equals(store.root / path):
            groups[group].append(path)
    wanted, differing, taken = [], [], []
    for group, paths in groups.items():
        present = [path for path in paths if (store.root / path).exists()]
        if isinstance(group, Day) and group.usage in present and (ours := store.usage(group)):
            if not (theirs := hub_usage(store, hub, listing, group)):
                differing += present
                continue
            if not same_fleet(ours, theirs) and made_here(store, group):
                taken.append(group)
                continue
        if present and not force and (group != CARD or store.card_is_edited()):
            differing += present  # and the day's other files stay away, since they are of another run
        else:
            wanted += paths
    return wanted, differing, taken


def _inside(root: Path, path: str) -> Path:
    if not (root / path).resolve().is_relative_to(root.resolve()):
        raise Failure(f"{root / path} leads out of the archive through a link", "remove the link")
    return root / path
