import time

import msgspec
import pytest

from gputally.collectors import Context
from gputally.collectors.archive import ArchiveCollector
from gputally.common.export_journal import Journal
from gputally.common.findings import Level
from gputally.config import ArchiveConfig, Config
from gputally.ledger.store import MetricStore
from gputally.series.archive import UP
from gputally.stack.daily import DailyExport
from tests.rigs.programs import wait_until


@pytest.fixture
def status(tmp_path):
    """The collector's finding and `export_up`, for a journal and what `up` saw."""

    def look(journal, failed=None):
        (tmp_path / ".export.json").write_bytes(msgspec.json.encode(journal))
        context = Context(Config(archive=ArchiveConfig(directory=tmp_path)), MetricStore(time.monotonic))
        [finding] = ArchiveCollector(context, lambda: failed).collect()
        return finding, context.store.gauges()[UP][()]

    return look


def test_an_export_that_could_not_write_its_journal_is_failed_until_one_succeeds(status, user):
    (user.home / "file").touch()
    user.configure(archive={"directory": user.home / "file/archive"})
    export, now = DailyExport("UTC", 600, user.env), time.time()
    wait_until(lambda: export.tick(now) or export.failed)
    finding, up = status(Journal(succeeded=True, last_success=now - 86400), export.failed)
    assert (finding.level, up) == (Level.FAILED, 0)
    assert "file/archive" in finding.text

    finding, up = status(Journal(succeeded=True, last_success=now + 60), export.failed)
    assert (finding.level, up) == (Level.OK, 1)


def test_a_failure_that_the_released_version_recorded_is_failed_and_an_old_success_is_a_warning(status):
    finding, _ = status(Journal(succeeded=False))
    assert (finding.level, finding.fix) == (Level.FAILED, "run `gputally export` to see why")
    finding, _ = status(Journal(succeeded=True, last_success=1772409600))
    assert finding.level is Level.WARNING
    assert finding.text.endswith("2026-03-02")
