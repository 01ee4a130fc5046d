"""The archive's files that people read: each day's workbook, and each closed month's bill."""

import re
from pathlib import Path
from typing import BinaryIO

from gputally.expose.web.routes import Link

MAX_LINKS = 2000  # of each kind
_DAY = re.compile(r"[0-9]{4}/gpu-usage-[\w.-]{10,150}\.xlsx?")
_BILL = re.compile(r"bills/[0-9]{4}/gpu-bill-[\w.-]{7,150}\.(?:xlsx|html|json|csv)")


def day_links(archive: Path) -> dict[str, list[Link]]:
    """Links to the days' workbooks by month, the newest first."""
    return _by_month(archive / "reports", "*/gpu-usage-*", _DAY)


def bill_links(archive: Path) -> dict[str, list[Link]]:
    return _by_month(archive, "bills/*/gpu-bill-*", _BILL)


def open_archived(archive: Path, name: str) -> BinaryIO | None:
    """The file at that address under /reports/. Nothing else can be reached, by a path or by a link."""
    if _DAY.fullmatch(name):
        folder, rest = archive / "reports", name
    elif _BILL.fullmatch(name):
        folder, rest = archive / "bills", name.removeprefix("bills/")
    else:
        return None
    try:
        path = (folder / rest).resolve(strict=True)
        return path.open("rb") if path.is_relative_to(folder.resolve()) and path.is_file() else None
    except (OSError, RuntimeError):  # the latter is a loop of links
        return None


def _by_month(folder: Path, glob: str, pattern: re.Pattern[str]) -> dict[str, list[Link]]:
    names = filter(pattern.fullmatch, (path.relative_to(folder).as_posix() for path in folder.glob(glob)))
    months: dict[str, list[Link]] = {}
    for name in sorted(names, reverse=True)[:MAX_LINKS]:
        text = Path(name).name.split("-", 2)[2]
        months.setdefault(text[:7], []).append(Link(text, name))
    return months
