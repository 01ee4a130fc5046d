"""An installation whose commands run in this process."""

import dataclasses
import datetime
import json
from pathlib import Path

from gputally.archive.detail_rows import encode_details
from gputally.archive.export import ExportRequest, export
from gputally.archive.layout import DETAILS, Day
from gputally.archive.push import push
from gputally.archive.read import report_from_archive
from gputally.archive.restore import restore
from gputally.archive.store import opened
from gputally.archive.usage_rows import encode_usage
from gputally.common.export_journal import journal_path, read_journal
from gputally.config import ArchiveConfig, Config, PrometheusConfig, ReportConfig
from gputally.hub.dataset import Dataset
from gputally.query.period import Period
from tests.rigs.hub import files_under
from tests.rigs.usage import Card, days_of

CARDS = (Card("alice", 0.5), Card())
FIXTURE = Path(__file__).with_name("fixtures") / "format-1"


def march(day):
    return datetime.date(2026, 3, day)


def on_host(name, *, uuids=True):
    """For `Site.fill`: the GPUs become those of the rigs' `Node(name)`."""

    def edit(usage):
        for row in usage.gpus:
            row.host, row.uuid = name, f"GPU-{name}-{row.gpu}" if uuids else ""

    return edit


class Site:
    def __init__(self, root, url="http://127.0.0.1:1", now=None, **archive):
        self.root, self.now, self.lines = root, now, []
        self.config = Config(
            archive=ArchiveConfig(directory=root, **archive), prometheus=PrometheusConfig(url=url)
        )

    def set(self, **archive):
        self.config = dataclasses.replace(
            self.config, archive=dataclasses.replace(self.config.archive, **archive)
        )

    def set_report(self, **report):
        self.config = dataclasses.replace(self.config, report=ReportConfig(**report))

    @property
    def said(self):
        """By the last command."""
        return "\n".join(self.lines)

    @property
    def files(self):
        return files_under(self.root)

    @property
    def journal(self):
        return read_journal(journal_path(self.config.archive))

    def rows(self, path, **match):
        rows = map(json.loads, (self.root / path).read_bytes().splitlines())
        return [row for row in rows if match.items() <= row.items()]

    def observed(self, date):
        """The GPU-hours in that day's file."""
        return sum(row["observed_gpu_hours"] for row in self.rows(Day(date).usage, table="totals"))

    def export(self, **request):
        """Returns its warnings."""
        self.lines.clear()
        return export(self.config, ExportRequest(**{"now": self.now} | request), self.lines.append)

    def push(self):
        self.lines.clear()
        archive = self.config.archive
        with opened(archive, self.lines.append) as store, Dataset(archive.repo, archive.timeout) as hub:
            push(store, hub, self.lines.append)

    def restore(self, *, force=False):
        self.lines.clear()
        restore(self.config.archive, self.lines.append, force=force)

    def report(self, first, last, step=900, **options):
        return report_from_archive(
            self.config, Period.of_days(first, last, self.config.report.timezone), step, **options
        )

    def fill(self, first, last=None, *, cards=CARDS, timezone="UTC", workbook=True, edit=None):
        """Archive days with no Prometheus. The workbook stands in for one: binary, so it goes through LFS."""
        site = self.config.archive.site or ""
        for usage in days_of(Period.of_days(first, last or first, timezone), cards, site=site):
            day = Day(usage.day, site)
            if edit:
                edit(usage)
            self.write(day.snapshot, b'{"query":"q","value":%d}\n' % len(cards))
            if workbook:
                self.write(day.report("xlsx"), f"PK\0{self.root}{day}".encode() * 50)
            for folder in DETAILS:
                if rows := encode_details(usage, folder):
                    self.write(day.rows_in(folder), rows)
            self.write(day.usage, encode_usage(usage))

    def write(self, path, data):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(data)
