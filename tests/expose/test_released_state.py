"""A state directory of each released format. Never write these again: add a migration instead."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from gputally.collectors import host
from gputally.collectors.llm import poller
from gputally.expose.state import StateFile
from gputally.ledger.llm import duplicates
from gputally.ledger.store import MetricStore
from gputally.series import LabelValues
from gputally.sources.nginx.follower import LogCursor

FORMAT_1 = Path(__file__).with_name("state-format-1")
SAVED = json.loads((FORMAT_1 / "state.json").read_text())["book"]
CURSORS = {
    "nginx": LogCursor,
    "host": host._HostCursor,
    "llm/claims": dict[str, duplicates._Claim],
    "llm/backend/": poller._SavedBackend,
    "gpu xids": list[tuple[LabelValues, float]],
}


def test_every_counter_of_format_1_is_served_again(user):
    """It was written after three requests, for 10, 20 and 30 tokens, on a GPU that was 40% busy."""
    shutil.copytree(FORMAT_1, user.state_dir)
    user.configure(nginx=[user.home / "access.log"])
    scrape = user.serve().scrape()
    assert scrape.value("pool_generated_tokens_total", pool="chat") == 60
    assert scrape.value("http_requests_total", status=200) == 3
    assert scrape.value("http_request_duration_seconds_count") == 3
    assert scrape.value("gpu_xid_errors_total", xid=31) == 1
    used, allocated = (
        scrape.value(f"owner_{name}_seconds_total", owner="serving") for name in ("used", "allocated")
    )
    assert used == pytest.approx(0.4 * allocated)
    for name, cells in SAVED["counters"].items():
        for labels, value, *_ in cells if name.startswith("gputally_") and "_host_" not in name else ():
            shown = scrape.samples(
                name.removeprefix("gputally_") + ("_sum" if isinstance(value, list) else "")
            )
            found = [sample.value for sample in shown if sorted(sample.labels.values()) == sorted(labels)]
            assert found == [value[-1] if isinstance(value, list) else value], name


@pytest.mark.parametrize("key", SAVED["cursors"])
def test_every_cursor_of_format_1_is_understood_whole(key, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    (kind,) = (kind for start, kind in CURSORS.items() if key.startswith(start))
    cursor = MetricStore(lambda: 0.0, StateFile(tmp_path).load()).cursor(key, kind)
    assert json.loads(msgspec.json.encode(cursor)) == SAVED["cursors"][key]
