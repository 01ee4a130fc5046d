from gputally.stack import daily
from tests.rigs.programs import wait_until


def test_a_failed_export_is_tried_again_soon_and_then_each_hour(monkeypatch, caplog):
    starts = []
    monkeypatch.setattr(daily, "module_command", lambda *words: starts.append(now) or ["/bin/false"])
    export = daily.DailyExport("UTC", 600, {})
    for now in range(1000, 11_000, 10):
        export.tick(now)
        wait_until(lambda now=now: len(caplog.records) == len(starts) or export.tick(now), every=0.005)
    assert [start - 1000 for start in starts] == [0, 30, 150, 630, 2550, 6150, 9750]
