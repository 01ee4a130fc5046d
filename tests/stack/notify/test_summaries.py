"""Summaries from the archive, to a real SMTP server and a webhook."""

import dataclasses
import datetime
import io
import time
import zipfile
from itertools import starmap

import openpyxl
import pytest

from gputally.archive.layout import Day
from gputally.common.errors import Failure
from gputally.common.export_journal import read_journal
from gputally.common.files import LockBusy, exclusive
from gputally.common.notify_journal import summaries_journal_path
from gputally.config.archive import WAIT_AFTER_MIDNIGHT
from gputally.config.notify import NotifyConfig
from gputally.query.period import ONE_DAY, date_at, midnight
from gputally.stack.notify import summaries, worker
from gputally.stack.notify.summaries import send_summaries
from tests.archive.sites import Site, march
from tests.rigs.history import DAY, HeadOnlyPrometheus, Job, Node, scrapes, stored, write
from tests.rigs.inboxes import SECRET
from tests.rigs.usage import Card
from tests.rigs.user import http

APRIL = datetime.date(2026, 4, 1)  # a Wednesday
CARDS = (Card("alice", 0.5), Card("bob", 1.0), Card("bob", 1.0), Card())


@pytest.fixture
def site(tmp_path):
    """Each day from 20 March, alice costs research 48 USD and bob costs ads 96."""
    site = Site(tmp_path / "archive")
    site.set_report(
        prices={"default": 2},
        teams={"research": ("alice",), "ads": ("bob",)},
        budgets={"research": 528, "ads": 1000},
    )
    site.fill(march(20), APRIL + 9 * ONE_DAY, cards=CARDS, workbook=False)
    return site


@pytest.fixture
def in_this_process(monkeypatch):
    """Apprise without its child, which costs a second for each message."""
    monkeypatch.setattr(summaries, "deliver", lambda parcels: starmap(worker.send, enumerate(parcels)))


def notify(site, *entries):
    site.config = dataclasses.replace(site.config, notify=tuple(NotifyConfig(**entry) for entry in entries))


def run(site, day, *, exported=True, **options):
    """The last step of an export at 01:00 on that day."""
    site.lines.clear()
    send_summaries(site.config, midnight(day, "UTC") + 3600, site.lines.append, exported=exported, **options)


def cells(workbook):
    book = openpyxl.load_workbook(io.BytesIO(workbook))
    return {cell for sheet in book for row in sheet.values for cell in row}


@pytest.mark.usefixtures("in_this_process")
def test_a_first_run_sends_only_the_latest_and_each_period_goes_once_when_it_is_due(site, webhook):
    notify(site, {"urls": (webhook.url(),)}, {"urls": (webhook.url(),), "send": ("daily",)})
    run(site, march(31), dry_run=True)
    assert site.lines[0] == "Would send the summary of 2026-03-30 to notify 1.1 (json)."
    assert not list(site.root.glob(".notify*"))
    for day in (march(31), march(31), APRIL + 2 * ONE_DAY):
        run(site, day)
    assert webhook.titles() == [
        f"GPU usage, {period}"
        for period in ("2026-03-30", "2026-03-23 to 2026-03-29", "2026-03-31", "2026-04-01", "2026-04-02")
    ]
    day, week, *_ = webhook.received()
    assert (
        "Over budget:\n• ads: 1,056.00 USD in March 2026 up to 2026-03-30, against 1,000.00 USD\n\n"
        in day.body
    )
    assert (
        "Allocated GPU-hours: 72.00\nUse of allocation: 83.3%\nCost of allocated time (USD): 144.00"
        in day.body
    )
    assert "Over budget" not in week.body
    assert list(week.files) == ["gpu-usage-2026-W13.xlsx"]

    run(site, APRIL + 9 * ONE_DAY)
    assert webhook.titles()[5:] == [
        *(f"GPU usage, 2026-04-0{day}" for day in (7, 8, 9)),
        "GPU usage, 2026-03-30 to 2026-04-05",
        "GPU bill, March 2026",
    ]
    assert "research: 576.00 USD in March 2026, against 528.00 USD" in webhook.received()[-2].body


@pytest.mark.usefixtures("in_this_process")
def test_a_months_bill_waits_for_its_closing_and_a_team_gets_nothing_of_anybody_else(site, webhook):
    everybody = {"urls": (webhook.url(),), "send": ("monthly",)}
    notify(
        site, everybody, {"urls": (webhook.url("team"),), "team": "research", "send": ("weekly", "monthly")}
    )
    run(site, APRIL + 2 * ONE_DAY)
    run(site, APRIL + 3 * ONE_DAY, exported=False)
    assert webhook.received() == []
    run(site, APRIL + 3 * ONE_DAY)
    [whole], [week, month] = webhook.received(), webhook.received("team")
    assert "Bill: 1,728.00 USD\n• ads: 1,152.00 USD\n• research: 576.00 USD" in whole.body
    assert {1728, 1152, 576, "bob"} <= cells(whole.files["gpu-bill-2026-03.xlsx"])
    assert month.title == "GPU bill of team research, March 2026"
    assert "against 528.00 USD\n\nBill: 576.00 USD\n" in month.body
    assert {576, "alice"} <= cells(month.files["gpu-bill-2026-03-research.xlsx"])
    for message in (week, month):
        [workbook] = (zipfile.ZipFile(io.BytesIO(file)) for file in message.files.values())
        assert not {"bob", "ads"} & cells(*message.files.values())
        for text in (message.body, *(workbook.read(name).decode() for name in workbook.namelist())):
            assert "bob" not in text
        assert "ads" not in message.body


@pytest.mark.usefixtures("in_this_process")
def test_with_no_prices_a_month_goes_on_the_first_unless_a_failed_export_lacks_its_end(tmp_path, webhook):
    site = Site(tmp_path / "archive", site="lab")
    site.fill(march(30), workbook=False)
    notify(site, {"urls": (webhook.url(),), "send": ("monthly",)})
    run(site, APRIL, exported=False)
    assert webhook.received() == []
    site.fill(march(31), workbook=False)
    run(site, APRIL, exported=False)
    [message] = webhook.received()
    assert (message.title, *message.files) == ("GPU usage, March 2026 (lab)", "gpu-usage-2026-03-lab.xlsx")
    assert "The archive lacks 2026-03-01 to 2026-03-29" in message.body


def test_a_url_that_fails_or_cannot_be_read_gets_what_it_missed_and_no_other_gets_it_twice(
    site, webhook, mailbox, tmp_path
):
    urls, textfile = tmp_path / "urls", tmp_path / "export.prom"
    urls.write_text(f"# finance\n{mailbox.url()}\n{mailbox.url('good', 'gone')}\n")
    textfile.write_text("gputally_export_up 1\n")
    site.set(textfile=textfile)
    notify(site, {"urls": (webhook.url(),), "send": ("daily",)}, {"urls_file": urls, "send": ("daily",)})
    webhook.moods, mailbox.moods = {"all": "refuse"}, {"gone": "refuse"}
    with pytest.raises(Failure, match="Not every summary"):
        run(site, march(22))
    assert "failed for notify 1.1 (json): the service answered HTTP 503" in site.said
    assert (
        "notify 2.2 (mailto): a recipient or the file was refused (the mail server answered 451)" in site.said
    )
    series = textfile.read_text()
    assert series.startswith("gputally_export_up 1\n")
    for name, place, scheme, value in [
        ("up", 1.1, "json", 0),
        ("backlog", 1.1, "json", 1),
        ("up", 2.1, "mailto", 1),
    ]:
        labels = f'destination="{place}",messages="summaries",scheme="{scheme}"'
        assert series.count(f"gputally_notify_{name}{{{labels}}} {value}.0") == 1

    webhook.moods = mailbox.moods = {}
    urls.rename(tmp_path / "away")
    with pytest.raises(Failure):
        run(site, march(23))
    assert f"notify 2: Cannot read {urls}" in site.said
    (tmp_path / "away").rename(urls)
    run(site, march(24))
    days = [f"GPU usage, 2026-03-{day}" for day in (21, 22, 23)]
    for received in (webhook.received(), mailbox.received(), mailbox.received("good")):
        assert [message.title for message in received] == days
    assert "} 0.0" not in "".join(line for line in textfile.read_text().splitlines() if "_up{" in line)


def test_under_up_the_days_message_arrives_once_through_restarts_a_refusal_and_a_hang(user, webhook, mailbox):
    zone = "UTC" if 0 < time.gmtime().tm_hour < 23 else "Asia/Tokyo"  # far from its midnight
    yesterday = date_at(time.time(), zone) - ONE_DAY
    start = midnight(yesterday - 2 * ONE_DAY, zone)
    jobs = [Job("<!channel>", 0, start, start + 3 * DAY, use=0), Job("<b>", 1, start, start + 3 * DAY)]
    webhook.moods, mailbox.moods = {"all": "hang"}, {"all": "refuse"}
    with HeadOnlyPrometheus(user.home / "prometheus") as server:
        node = Node("one", gpus=2, jobs=jobs, workloads=True)
        times = scrapes(start + 1, start + 3 * DAY + 60, 60)
        series = node.series(times)
        holders = [one.labels for one in series if one.name.startswith("gputally_workload_used")]
        for labels, active in zip(holders, (start, times), strict=True):
            series.append(stored("gputally_gpu_holder_info", labels, times, 1))
            series.append(stored("gputally_gpu_holder_last_active_timestamp_seconds", labels, times, active))
        write(server, series)
        urls = [webhook.url(), mailbox.url(), webhook.url("steady")]
        report = {"prices": {"default": 2}, "timezone": zone}
        user.configure(report=report, notify=[{"urls": urls, "send": ["daily"]}])

        first = user.start("up", "--prometheus", server.url)
        refused = 'gputally_notify_up{destination="1.2",messages="summaries",scheme="mailto"} 0.0'
        scrape = first.scrape_until(lambda scrape: refused in scrape.text, timeout=120)
        status = http.get(first.url, timeout=30).text
        assert "the mail server answered 451" in status
        assert (user.archive / Day(yesterday).usage).exists()
        first.wait_until(lambda: "all" in webhook.tries and webhook.received("steady"))
        assert first.stop() == 0

        webhook.moods = {"all": "refuse"}
        assert user.fails("export", "--prometheus", server.url).startswith("Not every summary was delivered")
        assert read_journal(user.archive / ".export.json").succeeded

        webhook.moods = mailbox.moods = {}
        second = user.start("up", "--prometheus", server.url)
        second.wait_until(lambda: webhook.received() and mailbox.received(), timeout=120, every=0.01)
        assert second.stop() == 0
        assert "summary" not in user.succeeds("export", "--prometheus", server.url).stdout

    for [message] in (webhook.received(), webhook.received("steady"), mailbox.received()):
        assert message.title == f"GPU usage, {yesterday}"
        assert "What to do: 48.00 USD could have been saved" in message.body
        assert "• <b>: 24.0 GPU-hours, 100.0% used" in message.body
        assert {"<!channel>", "<b>", 96} <= cells(message.files[f"gpu-usage-{yesterday}.xlsx"])
    assert "text/html" not in [part.get_content_type() for part in mailbox.mails[0][1].walk()]
    kept = (path for path in user.home.rglob("*") if path.is_file() and path != user.config_file)
    assert not [path for path in kept if SECRET.encode() in path.read_bytes()]
    assert SECRET not in status + scrape.text


def test_an_export_that_fails_still_sends_the_day_that_is_on_disk(user, webhook):
    day = date_at(time.time() - WAIT_AFTER_MIDNIGHT, "UTC") - ONE_DAY
    Site(user.archive).fill(day, workbook=False)
    user.configure(notify=[{"urls": [webhook.url()], "send": ["daily"]}])
    assert user.fails("export").startswith("Cannot reach Prometheus")
    assert webhook.titles() == [f"GPU usage, {day}"]


@pytest.mark.usefixtures("in_this_process")
def test_an_export_beside_one_that_is_sending_does_not_fail_and_loses_no_summary(site, webhook):
    notify(site, {"urls": (webhook.url(),), "send": ("daily",)})
    with exclusive(summaries_journal_path(site.config.archive).with_suffix(".lock"), busy=LockBusy("busy")):
        run(site, march(31))
    assert (site.lines, webhook.titles()) == (["Another export is sending the summaries."], [])
    run(site, march(31))
    assert webhook.titles() == ["GPU usage, 2026-03-30"]
