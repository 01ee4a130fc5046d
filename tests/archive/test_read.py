"""`report --from-archive`, and the format that it reads."""

import contextlib
import json
import shutil
import time

import msgspec
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gputally.archive import usage_rows
from gputally.archive.card import ArchiveCard
from gputally.archive.check import check
from gputally.archive.detail_rows import without_details
from gputally.archive.layout import Day, day_of
from gputally.archive.read import report_from_archive
from gputally.archive.store import opened
from gputally.archive.usage_rows import COLUMNS, Damaged, encode_usage, read_usage
from gputally.collectors import Context
from gputally.collectors.archive import create
from gputally.common.errors import Failure, UsageFailure
from gputally.common.export_journal import MAX_JOURNAL_BYTES, read_journal
from gputally.common.findings import Level
from gputally.ledger.store import MetricStore
from gputally.query.period import Period
from gputally.series import archive as series
from gputally.usage.tables import GpuRow, ModelRow, OwnerRow, RouteRow, TotalRow, WorkloadRow
from tests.archive.sites import CARDS, FIXTURE, Site, march
from tests.rigs.usage import Card, days_of

approx = pytest.approx

# Written by the first release. Never change these files: each later release must go on reading them.
FIRST = Day(march(1))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "archive", now=0.0)


def other_cards(site, path):
    """The rig gives every site the same UUIDs."""
    site.write(path, site.files[path].replace(b'"GPU-', b'"GPU-other-'))


def test_a_gateways_archive_with_requests_and_no_gpu_gives_a_report(site):
    def as_gateway(usage):
        usage.requests = [RouteRow(pool="chat", route="/v1/completions", requests=70)]

    site.fill(march(1), cards=[], edit=as_gateway)

    assert [row["requests"] for row in site.report(march(1), march(1)).rows["requests"]] == [70]


def test_the_first_releases_archive_opens_whole(tmp_path):
    """An hour of two GPUs: alice used half of one, a model a quarter of the other at 10 tokens a second."""
    site, day = Site(shutil.copytree(FIXTURE, tmp_path / "archive"), site="lab1"), Day(march(1), "lab1")
    site.set_report(prices={"H100": 3.0})
    report = site.report(march(1), march(1))
    totals = [report.totals[f"{part}_gpu_hours"] for part in ("observed", "allocated", "used", "idle")]
    assert (totals, report.totals["cost"], report.warnings) == (approx([2, 2, 0.75, 1.25]), approx(6), [])
    assert {row["owner"]: row["used_gpu_hours"] for row in report.rows["owners"]} == {
        "alice": 0.5,
        "llama": 0.25,
    }
    assert [row["uuid"] for row in report.rows["gpus"]] == ["GPU-one-0", "GPU-one-1"]
    assert [row["generated_tokens"] for row in report.rows["models"]] == [36000]
    assert [row["used_gpus"] for row in report.timeline] == [0.75] * 4 + [None] * 92
    assert {tuple(row) for row in site.rows(day.snapshot)} == {("ts", "site", "query", "labels", "value")}
    assert openpyxl.load_workbook(site.root / day.report("xlsx")).worksheets[0]["C2"].value == 0.75
    assert (site.journal.succeeded, site.journal.newest_day_end) == (True, 1772409600)
    assert {finding.level for finding in check(site.config)} == {Level.OK, Level.ABSENT}
    assert (
        ArchiveCard(site.files["README.md"], "the card").completed().endswith(site.files["README.md"][-200:])
    )


def test_every_field_of_a_day_is_a_declared_column_and_comes_back(tmp_path):
    fields = {name for row in (TotalRow, OwnerRow, GpuRow, ModelRow) for name in row.__struct_fields__}
    assert fields - COLUMNS.keys() == {"price_per_hour", "currency", "price", "team"}
    model = ModelRow(pool="p", engine="e", model="模型\n", generated_tokens=5.0)
    period = Period.of_days(march(29), march(29), "Europe/Berlin")  # of 23 hours
    [usage] = days_of(period, [*CARDS, Card("bob", None)], models=[model], down=lambda at: at % 7200 == 0)
    usage.warnings = ["One.", "Two."]
    usage.expected_gpu_hours, usage.missing_gpu_hours = 69.0, {'nöde "1"': 8.25, "": 0.5}
    usage.sources = {"dcgm": 60.25, "kubernetes": 0.0}
    usage.host_labels = {"": {"node9": {"example.com/pool": "spot"}}}
    usage.unlisted_gpus = [GpuRow(host="node9", gpu="", uuid="", observed_gpu_hours=46.0)]
    (tmp_path / "day").write_bytes(data := encode_usage(usage))
    assert {key for line in data.splitlines() for key in json.loads(line)} == COLUMNS.keys()
    assert read_usage(tmp_path / "day", Day(march(29))) == without_details(usage)


def test_tables_and_columns_of_a_later_release_are_skipped(tmp_path):
    [usage] = days_of(Period.of_days(march(1), march(1), "UTC"), CARDS)
    rows = [json.loads(line) | {"made_up": [1]} for line in encode_usage(usage).splitlines()]
    rows.append({"table": "racks", "rack": "r1", "allocated_gpu_hours": "many"})
    rows[0]["file_rows"] += 1
    (tmp_path / "day").write_text("\n".join(map(json.dumps, rows)))
    assert read_usage(tmp_path / "day", FIRST) == without_details(usage)


def test_a_usage_file_has_only_the_tables_and_types_that_the_first_release_reads():
    """That release takes a further table, or a column of another type, for damage."""

    def shapes(data):
        rows = [json.loads(line) for line in data.splitlines()]
        return {(row["table"], key, type(row[key])) for row in rows for key in row if row[key] is not None}

    [path] = FIXTURE.glob("usage/*/*")
    usage = read_usage(path, Day(march(1), "lab1"))
    usage.workloads = [WorkloadRow(owner_kind="user", owner="alice", workload="train", host="node1")]
    old, new = shapes(path.read_bytes()), shapes(encode_usage(usage))
    assert old <= new
    assert {table for table, *_ in new} == {"totals", "owners", "gpus", "models", "timeline"}


def test_a_month_adds_up_sites_at_todays_prices_and_teams_and_names_what_is_missing(site):
    site.fill(march(1), march(10))
    site.fill(march(13), march(31))
    site.set(site="lab2")
    site.fill(march(1), cards=[Card("bob", 1.0)])
    other_cards(site, Day(march(1), "lab2").usage)
    site.set_report(prices={"default": 2.0}, teams={"all": ("*",)})
    report = site.report(march(1), march(31))
    assert (report.totals["used_gpu_hours"], report.totals["cost"]) == approx((29 * 12 + 24, 30 * 24 * 2))
    assert [(row["team"], row["owners"]) for row in report.rows["teams"]] == [("all", 2)]
    assert report.warnings[:2] == [
        "The archive lacks 2026-03-02 to 2026-03-31 of the site lab2.",
        "The archive lacks 2026-03-11 to 2026-03-12.",
    ]


def test_a_site_that_was_renamed_lacks_no_day_under_either_name(site):
    site.fill(march(1), march(2))
    site.set(site="renamed")
    site.fill(march(3), march(5))
    report = site.report(march(1), march(5))
    assert (report.totals["observed_gpu_hours"], report.totals["coverage"], report.warnings) == (240, 1, [])


def test_the_same_gpus_under_two_sites_count_once(site):
    site.fill(march(1))
    site.set(site="renamed")
    site.fill(march(1))
    report = site.report(march(1), march(1))
    assert report.totals["observed_gpu_hours"] == 48
    assert "hold the same GPUs: only the first counts" in report.warnings[0]
    site.fill(march(1), cards=[*CARDS, Card()])
    assert "may count twice" in site.report(march(1), march(1)).warnings[0]


@pytest.mark.parametrize(
    ("ours", "theirs", "hours", "warning"),
    [
        (["GPU-ab12", "GPU-cd34"], ["AB12", "CD34"], 48, "only the first counts"),
        (["AMD-ab12", "AMD-cd34"], ["ab12", "cd34"], 48, "only the first counts"),
        (["GPU-ab12", "GPU-cd34"], ["ab12", "ef56"], 96, "may count twice"),
        (["GPU-ab12", "0x0"], ["GPU-ef56", "0x0"], 96, None),
    ],
)
def test_two_sites_know_a_card_by_any_spelling_of_its_uuid(site, ours, theirs, hours, warning):
    for name, spelt in (("lab1", ours), ("lab2", theirs)):

        def respell(usage, spelt=spelt):
            for row, uuid in zip(usage.gpus, spelt, strict=True):
                row.uuid = uuid

        site.set(site=name)
        site.fill(march(1), edit=respell)
    report = site.report(march(1), march(1))
    assert report.totals["observed_gpu_hours"] == hours
    assert [warning in text for text in report.warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:-20],
        lambda data: data[: data.rindex(b"{")],
        lambda data: data + data,
        lambda data: b"",
        lambda data: b"\0" * 4096,
        lambda data: data.replace(b"2026-03-01", b"2026-03-02"),
        lambda data: data.replace(b'"gpus_seen":2', b'"gpus_seen":"2"'),
        lambda data: data.replace(b'"seconds":900', b'"seconds":0'),
    ],
)
def test_a_damaged_file_is_named_and_the_other_days_still_count(site, spoil):
    site.fill(march(1), march(3))
    site.write(FIRST.usage, spoil(site.files[FIRST.usage]))
    report = site.report(march(1), march(3))
    assert report.totals["observed_gpu_hours"] == 96
    assert report.warnings[0].startswith("usage/2026/2026-03-01.jsonl is damaged")


@pytest.mark.usefixtures("capped")
def test_a_file_past_the_size_limit_is_not_read(site, monkeypatch):
    monkeypatch.setattr(usage_rows, "MAX_USAGE_BYTES", 1000)
    site.fill(march(1))
    with pytest.raises(Failure, match="over the limit"):
        site.report(march(1), march(1))


@pytest.mark.parametrize(
    ("path", "data"),
    [
        (FIRST.usage, b'{"format": 2, "all": "new"}\n'),
        ("README.md", b"---\ngputally_format: 2\n---\n"),
        (".export.json", b'{"format": 2, "skipped": 7}'),
    ],
)
def test_a_newer_format_is_refused_and_left_untouched(site, path, data):
    site.write(path, data)
    commands = [lambda: site.export(now=1.8e9, date=march(1), force=True), lambda: list(check(site.config))]
    commands += [] if path.startswith(".") else [lambda: site.report(march(1), march(1))]
    for command in commands:
        with pytest.raises(Failure, match=r"is in format 2, .*upgrade gputally"):
            command()
    assert (site.root / path).read_bytes() == data


def test_a_damaged_journal_costs_no_day_and_the_exporter_shows_no_stale_outcome(site):
    book = MetricStore(time.monotonic)
    collector = create(Context(site.config, book))
    assert [finding.level for finding in collector.collect()] == [Level.ABSENT]
    site.fill(march(1))
    site.export(now=1.8e9, date=march(1))
    assert (collector.collect()[0].level, book.gauges()[series.LAST_SUCCESS]) == (Level.OK, {(): 1.8e9})
    site.write(".export.json", b" " * MAX_JOURNAL_BYTES + b'{"format": 1}')
    assert (collector.collect()[0].level, book.gauges()) == (Level.WARNING, {})
    site.export(now=1.8e9, date=march(1))
    assert "is damaged, so it starts anew" in site.lines[0]
    assert site.journal.succeeded


def test_days_of_another_time_zone_count_whole_and_the_report_says_so(site):
    site.fill(march(1), timezone="Asia/Tokyo")
    site.fill(march(2))
    report = site.report(march(1), march(2))
    assert report.totals["observed_gpu_hours"] == 96
    assert report.warnings == [
        "2026-03-01 count as archived, from midnight to midnight in Asia/Tokyo and not in UTC.",
        "The archive's time zone changed on 2026-03-02, and 9 h are in no day.",
    ]


def test_a_period_shrinks_to_its_whole_days_and_a_finer_step_is_refused(site):
    site.fill(march(1), march(3))
    whole = Period.of_days(march(1), march(3), "UTC")
    report = report_from_archive(site.config, Period(whole.start + 60, whole.end - 60), 3600)
    assert (report.totals["observed_gpu_hours"], len(report.timeline)) == (48, 24)
    assert report.warnings == ["The archive holds whole days, so this report covers 2026-03-02."]
    with pytest.raises(UsageFailure, match="whole, finished days"):
        report_from_archive(site.config, Period(whole.start, whole.start + 3600), 900)
    with pytest.raises(UsageFailure, match="step of 15m"):
        site.report(march(1), march(1), step=60)
    with pytest.raises(Failure, match="holds none of 2026-03-20"):
        site.report(march(20), march(20))


VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "features"]), inner),
    max_leaves=5,
)


@given(st.integers(0, 7), st.sampled_from(sorted(COLUMNS)), VALUES)
def test_no_value_in_a_usage_row_crashes_the_reader(tmp_path_factory, line, column, value):
    [path] = FIXTURE.glob("usage/*/*")
    lines = path.read_bytes().splitlines()
    lines[line] = msgspec.json.encode(json.loads(lines[line]) | {column: value})
    (changed := tmp_path_factory.getbasetemp() / "usage").write_bytes(b"\n".join(lines))
    with contextlib.suppress(Damaged, Failure):
        assert read_usage(changed, Day(march(1), "lab1")).timeline


@settings(max_examples=40)
@given(st.dictionaries(st.sampled_from(["configs", "dataset_info", "gputally_format"]), VALUES), st.binary())
def test_no_card_journal_or_path_crashes_its_parser(tmp_path_factory, header, data):
    for text in (f"---\n{json.dumps(header)}\n---\n".encode(), b"---\n" + data + b"\n---\n", data):
        with contextlib.suppress(Failure):
            completed = ArchiveCard(text, "the card").completed()
            assert ArchiveCard(completed, "the card").completed() == completed
    (journal := tmp_path_factory.getbasetemp() / "journal").write_bytes(data)
    with pytest.raises(ValueError):  # noqa: PT011 - whatever its words
        read_journal(journal)
    assert day_of("usage/2026/2026-03-01-/" + data.decode(errors="replace")) is None


def test_the_journal_keeps_each_key_that_the_first_release_reads_with_its_type(tmp_path):
    """That release skips the other keys, so it can export beside this one."""
    site = Site(shutil.copytree(FIXTURE, tmp_path / "archive"), site="lab1")
    old = json.loads((FIXTURE / ".export-lab1.json").read_text())
    with opened(site.config.archive, print) as store:
        store.save_journal()
    assert old.items() <= json.loads((site.root / ".export-lab1.json").read_text()).items()
