"""Serves /reports/ under `up`: today so far, and the archived workbooks."""

import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from gputally.common.child_process import gputally_command
from gputally.expose.web.routes import NOT_FOUND, Link
from gputally.expose.web.server import HttpResponse

LINKED_REPORTS = 400
FRESH_SECONDS = 15
REPORT_SECONDS = 120
_HTML = "text/html; charset=utf-8"
_TYPES = {
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".xls": "application/vnd.ms-excel",
}
_ARCHIVED = re.compile(r"[0-9]{4}/gpu-usage-[\w.-]{10,150}\.xlsx?")

Periods = dict[str, tuple[str, Callable[[], list[str]]]]
"""The reports that are made on request: for each file name, its link's text and its command."""

TODAY: Periods = {"today.html": ("Today so far", lambda: ["report", "--date", "today"])}


class ReportPages:
    def __init__(self, archive: Path, environment: dict[str, str], periods: Periods) -> None:
        self._folder = archive / "reports"
        self._environment = environment
        self._periods = periods
        self._lock = threading.Lock()
        self._made: dict[str, tuple[float, HttpResponse]] = {}

    def links(self) -> list[Link]:
        names = [path.relative_to(self._folder).as_posix() for path in self._folder.glob("*/gpu-usage-*")]
        archived = sorted(filter(_ARCHIVED.fullmatch, names), reverse=True)[:LINKED_REPORTS]
        return [
            *(Link(text, f"reports/{name}") for name, (text, _) in self._periods.items()),
            *(Link(name.partition("gpu-usage-")[2], f"reports/{name}") for name in archived),
        ]

    def answer(self, name: str) -> HttpResponse:
        if name in self._periods:
            return self._live(name)
        if not _ARCHIVED.fullmatch(name):
            return NOT_FOUND
        try:
            path = (self._folder / name).resolve(strict=True)
            if not path.is_relative_to(self._folder.resolve()) or not path.is_file():
                return NOT_FOUND
            return HttpResponse(path.read_bytes(), _TYPES[Path(name).suffix])
        except (OSError, RuntimeError):  # the latter is a loop of links
            return NOT_FOUND

    def _live(self, name: str) -> HttpResponse:
        with self._lock:
            if name not in self._made or time.monotonic() > self._made[name][0]:
                response = self._make(self._periods[name][1]())
                self._made[name] = (
                    time.monotonic() + (FRESH_SECONDS if response.status == 200 else 1),
                    response,
                )
            return self._made[name][1]

    def _make(self, command: list[str]) -> HttpResponse:
        """Make a report in a child process, so that the exporter stays small."""
        with tempfile.TemporaryDirectory(prefix="gputally-") as folder:
            page = Path(folder, "report.html")
            try:
                result = subprocess.run(
                    gputally_command(*command, "-o", str(page)),
                    env=self._environment,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=REPORT_SECONDS,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                return HttpResponse(b"The report took too long: run `gputally report` instead.\n", status=504)
            if result.returncode:
                return HttpResponse(result.stderr.strip().rpartition(b"\n")[2] + b"\n", status=503)
            return HttpResponse(page.read_bytes(), _HTML)
