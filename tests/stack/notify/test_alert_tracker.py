"""What counts as an alert's beginning and end, with rules that run every 15 seconds."""

import pytest

from gputally.stack.notify.alert_source import Alert, AlertReading
from gputally.stack.notify.alert_text import alert_findings, alert_message
from gputally.stack.notify.alert_tracker import MAX_ALERTS, AlertTracker


def alert(name, description="", **labels):
    return Alert(labels={"alertname": name, **labels}, description=description, interval=15)


ALERTS = {
    "lost": alert("GputallyGpuLost", instance="b", severity="critical"),
    "down": alert("GputallyExporterDown", instance="b"),
    "errors": alert("GputallyHighErrorRate", pool="chat"),
    "own": alert("BoxIsGone", instance="b"),
}


class Timeline:
    """Reads every 5 seconds. `changes` has each beginning and end, with its time."""

    def __init__(self, alerts=None):
        self.alerts, self.now, self.changes = {} if alerts is None else alerts, 0, []
        self.tracker = AlertTracker(self.alerts)

    def run(self, seconds, *firing, **reading):
        for _ in range(seconds // 5):
            before = self.active()
            self.tracker.update(AlertReading({key: ALERTS[key] for key in firing}, **reading), self.now)
            self.changes += [(self.now, key, key not in before) for key in sorted(before ^ self.active())]
            self.now += 5
        return self

    def active(self):
        return {key for key, tracked in self.alerts.items() if not tracked.ended}


def test_an_alert_ends_20_seconds_after_it_has_left_and_not_for_a_shorter_gap():
    timeline = Timeline().run(100, "lost").run(15).run(85, "lost").run(100)
    assert timeline.changes == [(0, "lost", True), (220, "lost", False)]


@pytest.mark.parametrize("sign", [{"interrupted": True}, {"unsure": {"GputallyGpuLost"}}])
def test_a_restarted_server_has_time_to_scrape_and_a_pending_alert_has_not_ended(sign):
    timeline = Timeline().run(100, "lost").run(5, **sign).run(60).run(180, pending={"lost"}).run(60, "lost")
    assert timeline.changes == [(0, "lost", True)]


def test_a_failed_reading_and_our_own_restart_give_the_same_time_and_a_true_end_is_still_seen():
    timeline = Timeline().run(100, "lost")
    timeline.tracker.interrupt()
    assert timeline.run(60).active() == {"lost"}
    assert Timeline(timeline.alerts).run(100).changes == [(70, "lost", False)]


def test_a_box_that_dies_and_comes_back_is_one_beginning_and_one_end():
    timeline = Timeline().run(100, "lost", "errors")
    timeline.run(170, "errors", down={"b"}).run(430, down={"b"}).run(3300, "down", down={"b"})
    timeline.run(30).run(300, pending={"lost", "errors"}).run(100, "lost", "errors")
    assert timeline.changes[2:] == [(700, "down", True), (4035, "down", False)]


def test_what_a_reboot_has_mended_ends_together_with_the_boxs_own_alert():
    timeline = Timeline().run(100, "lost", "errors").run(600, down={"b"}).run(300, "down", down={"b"}).run(60)
    assert timeline.changes[3:] == [(1035, key, False) for key in ("down", "errors", "lost")]


def test_a_box_that_has_long_been_down_holds_back_no_other_end_and_only_our_own_echoes():
    timeline = (
        Timeline().run(700, "lost", "own", down={"b"}).run(100, "errors", down={"b"}).run(60, down={"b"})
    )
    assert timeline.changes == [(0, "own", True), (700, "errors", True), (820, "errors", False)]


def test_a_flood_is_capped_in_memory_on_the_page_and_in_a_message_and_hides_nothing_critical():
    flood = {
        str(n): alert("GputallyGpuHeldIdle", f"GPU {n:04} is idle.", severity="info") for n in range(5000)
    }
    timeline = Timeline()
    timeline.tracker.update(AlertReading(flood), 0)
    timeline.tracker.update(AlertReading(flood | {"lost": ALERTS["lost"]}), 5)
    assert len(timeline.alerts) == MAX_ALERTS + 1
    assert [str(finding) for finding in alert_findings([*flood.values(), ALERTS["lost"]])] == [
        "alert GputallyGpuLost: instance=b",
        "alert GputallyGpuHeldIdle: GPU 0000 is idle; GPU 0001 is idle; GPU 0002 is idle; and 4,997 more",
    ]
    message = alert_message([tracked.alert for tracked in timeline.alerts.values()], [ALERTS["down"]], "UTC")
    assert message.title == "Firing: GputallyGpuLost on b and 1,000 more. Ended: GputallyExporterDown on b"
    assert message.tone == "failure"
    assert "And 990 more." in message.body
    assert len(message.body) < 1000
