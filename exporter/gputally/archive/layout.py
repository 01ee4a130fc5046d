"""The archive's file names, which are the same on disk and on the Hub."""

import datetime
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gputally.config.archive import SITE
from gputally.usage.tables import TABLES, USAGE_FOLDER

CARD = "README.md"
# The folders beside usage/ that have a file of each day's further tables.
DETAILS = tuple(dict.fromkeys(table.folder for table in TABLES.values() if table.folder != USAGE_FOLDER))
# The folders whose files belong to no day, each with the paths that it may hold.
LONE_FILES = {
    "queries": r"[^./\\][^/\\]*",
    "bills": rf"\d{{4}}/gpu-bill-\d{{4}}-\d\d(?:-{SITE})?\.(?:json|xlsx|html|focus\.csv)",
}
# A public repo gets the other folders only with `archive.allow_public_details`.
_PUBLIC = ("snapshots", "reports", USAGE_FOLDER, "queries")
FOLDERS = ("snapshots", "reports", USAGE_FOLDER, *DETAILS, *LONE_FILES)

_DAY_FILE = re.compile(rf".*?/\d{{4}}/(?:gpu-usage-)?(\d{{4}}-\d\d-\d\d)(?:-({SITE}))?\.(?:jsonl|xlsx?)")


class Day(NamedTuple):
    """One site's day. It is archived once its usage file exists, which is written last."""

    date: datetime.date
    site: str = ""

    def __str__(self) -> str:
        return f"{self.date} of {self.site}" if self.site else str(self.date)

    @property
    def usage(self) -> str:
        return self.rows_in(USAGE_FOLDER)

    def rows_in(self, folder: str) -> str:
        return self._path(folder, "", "jsonl")

    @property
    def snapshot(self) -> str:
        return self.rows_in("snapshots")

    def report(self, extension: str) -> str:
        return self._path("reports", "gpu-usage-", extension)

    @property
    def paths(self) -> tuple[str, ...]:
        """Every file that it may have."""
        return self.snapshot, self.report("xlsx"), self.report("xls"), *map(self.rows_in, DETAILS), self.usage

    def _path(self, folder: str, prefix: str, extension: str) -> str:
        return f"{folder}/{self.date.year:04}/{with_site(f'{prefix}{self.date}.{extension}', self.site)}"


def with_site(name: str, site: str) -> str:
    return Path(name).with_stem(f"{Path(name).stem}-{site}").name if site else name


def day_of(path: str) -> Day | None:
    """The day that a path belongs to, or None if the export would not have written it."""
    found = _DAY_FILE.fullmatch(path)
    try:
        day = Day(datetime.date.fromisoformat(found[1]), found[2] or "") if found else None
    except ValueError:
        return None
    return day if day and path in day.paths else None


def is_lone(path: str) -> bool:
    """Whether it is a file of the archive that belongs to no day."""
    folder, _, rest = path.partition("/")
    return folder in LONE_FILES and bool(re.fullmatch(LONE_FILES[folder], rest)) and path.isprintable()


def lone_files(root: Path) -> list[str]:
    files = (file for folder in LONE_FILES for file in root.glob(f"{folder}/**/*") if file.is_file())
    return sorted(filter(is_lone, (str(file.relative_to(root)) for file in files)))


def is_detail(path: str) -> bool:
    return path.partition("/")[0] not in _PUBLIC


def archived(paths: Iterable[str]) -> set[Day]:
    """The days that have a usage file among these paths."""
    return {day for path in paths if path.startswith("usage/") and (day := day_of(path))}


def days_on_disk(root: Path) -> set[Day]:
    return archived(str(path.relative_to(root)) for path in root.glob("usage/*/*.jsonl"))


def dates_of(days: Iterable[Day], site: str) -> set[datetime.date]:
    """The dates of one site among these days."""
    return {day.date for day in days if day.site == site}


def dates_on_disk(root: Path, site: str) -> set[datetime.date]:
    return dates_of(days_on_disk(root), site)
