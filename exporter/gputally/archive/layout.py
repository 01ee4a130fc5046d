"""Where things are in the archive, which is the same on disk and on the Hub."""

import datetime
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gputally.config.archive import SITE

CARD = "README.md"
FOLDERS = ("snapshots", "reports", "usage", "queries")

_DAY_FILE = re.compile(rf".*?/\d{{4}}/(?:gpu-usage-)?(\d{{4}}-\d\d-\d\d)(?:-({SITE}))?\.(?:jsonl|xlsx?)")
_QUERY_FILE = re.compile(r"queries/[^./\\][^/\\]*")


class Day(NamedTuple):
    """One site's day. It is archived once its usage file exists, which is written last."""

    date: datetime.date
    site: str = ""

    def __str__(self) -> str:
        return f"{self.date} of {self.site}" if self.site else str(self.date)

    @property
    def usage(self) -> str:
        return self._path("usage", "", "jsonl")

    @property
    def snapshot(self) -> str:
        return self._path("snapshots", "", "jsonl")

    def report(self, extension: str) -> str:
        return self._path("reports", "gpu-usage-", extension)

    @property
    def paths(self) -> tuple[str, ...]:
        """Every file that it may have."""
        return self.snapshot, self.report("xlsx"), self.report("xls"), self.usage

    def _path(self, folder: str, prefix: str, extension: str) -> str:
        return f"{folder}/{self.date.year:04}/{with_site(f'{prefix}{self.date}.{extension}', self.site)}"


def with_site(name: str, site: str) -> str:
    return Path(name).with_stem(f"{Path(name).stem}-{site}").name if site else name


def day_of(path: str) -> Day | None:
    """None for any path that the export would not have written."""
    found = _DAY_FILE.fullmatch(path)
    try:
        day = Day(datetime.date.fromisoformat(found[1]), found[2] or "") if found else None
    except ValueError:
        return None
    return day if day and path in day.paths else None


def is_query(path: str) -> bool:
    return bool(_QUERY_FILE.fullmatch(path)) and path.isprintable()


def archived(paths: Iterable[str]) -> set[Day]:
    return {day for path in paths if path.startswith("usage/") and (day := day_of(path))}


def days_on_disk(root: Path) -> set[Day]:
    return archived(str(path.relative_to(root)) for path in root.glob("usage/*/*.jsonl"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
