"""Each format, read back with another library."""

import csv
import datetime
import io
import json
import os
import re
import stat
import zipfile

import openpyxl
import pytest
import xlrd
from rich.console import Console

from gputally.common.errors import Failure, UsageFailure
from gputally.config.report import ReportConfig
from gputally.query.period import Period
from gputally.reports import output
from gputally.reports.build import build_report
from gputally.reports.formats import csv as csv_format
from gputally.reports.output import write_report, write_table
from gputally.reports.table import Column, Kind, Table
from gputally.reports.terminal import print_report
from gputally.usage.tables import ModelRow
from tests.rigs.usage import Card, days, days_of, report_of

PERIOD = days("2025-11-03", "2025-11-04", "Asia/Kolkata")
NAMES = ["=1+1", "{=A1}", "+1", "@SUM(A1)", "007", "<r>&</r>", "http://x.test", "[bold]b[/]", "研究", 'a"b,c']
SHEETS = ["Sheet 1", "Summary", "Owners", "Teams", "GPUs", "GPU models", "Days", "Models", "Definitions"]


@pytest.fixture(scope="module")
def report():
    """Ten GPUs at 25% use and two free ones, for two days less the first hour."""
    model = ModelRow(pool="p", engine="vllm", model="m" * 90, generated_tokens=123_456_789_012)
    return report_of(
        [*(Card(name, 0.25) for name in NAMES), Card(), Card()],
        PERIOD,
        down=lambda moment: moment < PERIOD.start + 3600,
        config={"prices": {"H100": 200_000}, "currency": "IDR", "teams": {"=team": ("*1",)}},
        models=[model],
    )


@pytest.fixture(scope="module")
def files(report, tmp_path_factory):
    paths = {name: tmp_path_factory.mktemp("files") / f"report.{name}" for name in output.REPORT_FORMATS}
    write_report(report, *paths.values())
    return paths


def sheets_of(path):
    """Each sheet's rows, with dates as dates and blanks as None."""
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        assert not any(
            cell.data_type == "f" or cell.hyperlink for sheet in book for row in sheet for cell in row
        )
        return {sheet.title: [list(row) for row in sheet.values] for sheet in book}

    def value(cell):
        if cell.ctype == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(cell.value, 0)
        return None if cell.value == "" else cell.value

    book = xlrd.open_workbook(path)
    return {sheet.name: [list(map(value, row)) for row in sheet.get_rows()] for sheet in book.sheets()}


def csv_rows(path):
    return list(csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def printed(report, width=120, encoding="utf-8"):
    file = io.TextIOWrapper(io.BytesIO(), encoding=encoding, errors="replace")
    print_report(report, Console(file=file, width=width, force_terminal=False))
    file.seek(0)
    return file.read()


@pytest.mark.parametrize("name", ["xlsx", "xls"])
def test_a_workbook_starts_with_the_timeline_in_the_run_ai_layout(files, name):
    sheets = sheets_of(files[name])
    header, gap, *rows = sheets["Sheet 1"]

    assert list(sheets)[:9] == SHEETS
    assert header[:5] == ["Timestamp", "Allocated GPUs", "Used GPUs", "GPU Count", "Local Time"]
    assert [str(gap[0]), *gap[1:4], str(gap[4])] == [
        "2025-11-02 18:30:00",
        None,
        None,
        None,
        "2025-11-03 00:00:00",
    ]
    assert len(rows) == 191
    assert rows[-1][1:4] + rows[-1][5:] == [10, 2.5, 12, pytest.approx(100 * 2.5 / 12), 0, 1]


@pytest.mark.parametrize("name", ["xlsx", "xls"])
def test_the_summary_has_the_period_coverage_and_each_states_hours_and_cost(files, name):
    rows = [[cell for cell in row if cell is not None] for row in sheets_of(files[name])["Summary"]]
    lines = {row[0]: row[1:] for row in rows if row}

    assert lines["Period"] == ["2025-11-03 00:00 to 2025-11-05 00:00"]
    assert (lines["Time zone"], lines["Source"]) == (["Asia/Kolkata"], ["dcgm"])
    assert lines["Coverage"] == pytest.approx([47 / 48])
    assert lines["Idle"] == pytest.approx([352.5, 7.5 / 12, 352.5 * 200_000])
    assert lines["Observed"] == pytest.approx([564, 1, 564 * 200_000])


@pytest.mark.parametrize("name", ["xlsx", "xls"])
def test_names_stay_text_in_a_workbook(files, name):
    sheets = sheets_of(files[name])

    assert sorted(row[0] for row in sheets["Owners"][1:]) == sorted(NAMES)
    assert set(NAMES) <= {cell for row in sheets["Summary"] for cell in row}
    assert "=team" in [row[0] for row in sheets["Teams"]]


def test_both_workbooks_open_on_the_summary_and_have_the_same_tables(files):
    new, old = sheets_of(files["xlsx"]), sheets_of(files["xls"])

    assert openpyxl.load_workbook(files["xlsx"]).active.title == "Summary"
    assert [sheet.name for sheet in xlrd.open_workbook(files["xls"]).sheets() if sheet.sheet_visible] == [
        "Summary"
    ]
    for name in SHEETS[2:]:
        assert new[name] == old[name]


def test_tables_have_frozen_headers_filters_and_room_for_every_cell(files):
    book = openpyxl.load_workbook(files["xlsx"])

    for sheet in (book[name] for name in SHEETS if name not in ("Summary", "Definitions")):
        assert sheet.freeze_panes in ("A2", "B2")
        assert sheet.auto_filter.ref == sheet.dimensions
        widths = {
            at: each.width
            for each in sheet.column_dimensions.values()
            for at in range(each.min, each.max + 1)
        }
        for cell in (
            cell for row in sheet.iter_rows(min_row=2) for cell in row if not cell.alignment.wrap_text
        ):
            text = str(cell.value or "")[: len(cell.number_format) if cell.is_date else None]
            if cell.data_type == "n" and cell.value is not None:
                places = len(re.search(r"(?:\.(0+))?[%_]", cell.number_format)[1] or "")
                text = f"{cell.value:,.{places}f}"
            assert len(text) + 2 < widths[cell.column], (sheet.title, cell.coordinate)


def test_the_charts_are_native_and_carry_their_data(files):
    with zipfile.ZipFile(files["xlsx"]) as archive:
        over_time, owners = (archive.read(f"xl/charts/chart{number}.xml").decode() for number in (1, 2))

    assert over_time.count("<c:v>2.5</c:v>") == over_time.count("<c:v>7.5</c:v>") == 94
    assert owners.count("<c:v>35.25</c:v>") == 10
    assert "<c:v>=1+1</c:v>" in owners


def test_the_summary_has_teams_before_owners_and_the_whole_fleets_cost(files):
    rows = [[cell for cell in row if cell is not None] for row in sheets_of(files["xlsx"])["Summary"]]
    cells = [cell for row in rows for cell in row]

    assert cells.index("=team") < cells.index("=1+1")
    assert ["Total", 470, 0.25, 470 * 200_000, 352.5 * 200_000] in rows
    assert {"Cost of allocated time (IDR)", "Whole fleet: 112,800,000"} <= set(cells)


def test_nothing_prints_before_the_summary_and_the_timeline_stays_in_sight(files):
    timeline, summary, *_ = openpyxl.load_workbook(files["xlsx"])

    assert (timeline.title, timeline.sheet_state) == ("Sheet 1", "visible")
    assert timeline[timeline.print_area.partition("!")[2].replace("$", "")].value is None
    assert (summary.title, summary.print_area) == ("Summary", "")


@pytest.mark.parametrize(
    ("period", "late_hours", "dates"),
    [
        (days("2025-11-03", "2025-11-07"), 0, ["Nov 03", "Nov 04", "Nov 05", "Nov 06", "Nov 07"]),
        (days("2025-11-03", "2025-11-07"), 19, ["Nov 04", "Nov 05", "Nov 06", "Nov 07"]),
        (days("2025-10-24", "2025-10-28", "Europe/Berlin"), 0, [f"Oct {day}" for day in range(24, 29)]),
        (days("2025-11-01", "2025-11-30"), 0, [f"Nov {day:02}" for day in range(1, 31, 4)]),
    ],
)
def test_the_charts_axis_has_each_date_once(tmp_path, period, late_hours, dates):
    period = Period(period.start + late_hours * 3600, period.end, period.timezone)
    write_report(report_of([Card("ann")], period, step=3600), tmp_path / "r.xlsx")

    chart = zipfile.ZipFile(tmp_path / "r.xlsx").read("xl/charts/chart1.xml").decode()
    labels = re.findall(r'<c:pt idx="(\d+)"><c:v>([^<]+)', re.search("<c:cat>.*?</c:cat>", chart)[0])
    interval = int(re.search(r'tickLblSkip val="(\d+)"', chart)[1])

    assert [text for place, text in labels if int(place) % interval == 0] == dates


def test_a_fleet_that_nobody_held_gets_no_empty_chart(tmp_path):
    write_report(report_of([Card()]), tmp_path / "free.xlsx")

    names = zipfile.ZipFile(tmp_path / "free.xlsx").namelist()
    assert [name for name in names if name.startswith("xl/charts/chart")] == ["xl/charts/chart1.xml"]


def test_the_json_file_has_the_documented_shape(files):
    document = json.loads(files["json"].read_text())

    assert (document["start"], document["end"]) == ("2025-11-03T00:00:00+05:30", "2025-11-05T00:00:00+05:30")
    assert document["totals"]["used_gpu_hours"] == 117.5
    assert (document["source"], document["other_sources"]) == ("dcgm", [])
    assert document["sources"] == [{"source": "dcgm", "observed_gpu_hours": 12 * 47}]
    assert sorted(row["owner"] for row in document["owners"]) == sorted(NAMES)
    assert [len(document[name]) for name in ("timeline", "days", "gpus", "models")] == [192, 2, 12, 1]
    assert [json.loads(line) for line in files["jsonl"].read_text().splitlines()] == document["timeline"]
    assert document["timeline"][0]["timestamp"] == "2025-11-02T18:30:00Z"
    assert document["timeline"][0]["gpu_count"] is None


def test_the_csv_file_opens_properly_in_excel(files):
    data, rows = files["csv"].read_bytes(), csv_rows(files["csv"])

    assert data.startswith(b"\xef\xbb\xbftimestamp,allocated_gpus,used_gpus,gpu_count,")
    assert data.count(b"\r\n") == data.count(b"\n") == 193
    assert data.count(b"\xef\xbb\xbf") == 1
    assert rows[1][:5] == ["2025-11-02T18:30:00Z", "", "", "", "2025-11-03 00:00:00"]


def test_text_in_a_csv_file_is_never_a_formula(tmp_path):
    texts = ["=1+1", " =1", "-1", "\t=1", '{"a": "b,\\"c"}', "研究"]
    columns = (Column("name", "Name"), Column("value", "Value", Kind.NUMBER))

    write_table(Table("T", columns, [{"name": text, "value": -1.5} for text in texts]), tmp_path / "t.csv")

    expected = ["'=1+1", "' =1", "'-1", "\ufffd=1", *texts[4:]]
    assert csv_rows(tmp_path / "t.csv")[1:] == [[text, "-1.5"] for text in expected]


@pytest.mark.parametrize("name", ["xlsx", "xls"])
@pytest.mark.usefixtures("capped")
def test_a_text_longer_than_a_cell_is_cut(tmp_path, name):
    write_table(Table("T", (Column("a", "A"),), [{"a": "x" * 40_000}]), tmp_path / f"t.{name}")

    assert sheets_of(tmp_path / f"t.{name}")["T"][1] == ["x" * 32_767]


def test_the_terminal_shows_totals_owners_and_a_plot_with_names_as_text(report):
    text = printed(report)

    assert re.search(r"Idle +352\.5 +62\.5% +70,500,000\.00", text)
    assert all(
        re.search(rf"^{re.escape(name)} +kubernetes +47\.00 +11\.75", text, re.MULTILINE) for name in NAMES
    )
    assert "█" * 40 in text


@pytest.mark.parametrize(
    ("currency", "price", "cost", "number_format"),
    [
        ("JPY", 300.3, "7,207", "#,##0"),
        ("clp", 300.3, "7,207", "#,##0"),
        ("USD", 300.3, "7,207.20", "#,##0.00"),
        ("KWD", 300.3, "7,207.200", "#,##0.000"),
        ("JPY", 0.01, "0.24", "#,##0.00"),  # less than a yen is still not nothing
    ],
)
def test_costs_are_shown_with_their_currencys_digits(tmp_path, currency, price, cost, number_format):
    """One GPU is held and idle for 24 hours."""
    report = report_of([Card("alice")], config={"prices": {"H100": price}, "currency": currency})
    write_report(report, *(tmp_path / f"report.{name}" for name in ("html", "xlsx", "json")))
    page, book = (tmp_path / "report.html").read_text(), openpyxl.load_workbook(tmp_path / "report.xlsx")
    cells = (cell for sheet in book for row in sheet for cell in row)
    costs = [cell for cell in cells if cell.value == pytest.approx(24 * price)]

    for text in printed(report), page:
        assert set(re.findall(r"7,207[.\d]*|\b0\.24\b", text)) == {cost}
    assert f"<dd>{cost}</dd>" in page
    assert {cell.number_format.partition("_")[0] for cell in costs} == {number_format}
    assert (">300.30<" if price > 1 else ">0.01000<") in page
    assert json.loads((tmp_path / "report.json").read_text())["totals"]["cost"] == pytest.approx(24 * price)


def test_the_terminals_rows_show_unmeasured_time_so_that_they_add_up():
    config = {"prices": {"default": 1}, "teams": {"data": ("*",)}}

    shown = printed(report_of([Card("analytics", None), Card("ml", 0.25)], config=config))

    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in shown.splitlines() if line.strip()}
    assert rows["analytics"] == "kubernetes 24.00 - - 24.00 - 24.00 -".replace("-", "\N{EN DASH}")
    assert rows["data"] == "48.00 6.00 18.00 24.00 25.0% 48.00 18.00"


@pytest.mark.parametrize("notice", ["Vorläufig", "草案 \N{MEMO}"])
def test_a_notice_in_any_script_is_in_an_xls_file_and_its_page_headers(tmp_path, notice):
    write_report(report_of([Card("a", 1)], config={"notice": notice}), tmp_path / "r.xls")

    assert notice in xlrd.open_workbook(tmp_path / "r.xls").sheet_by_index(0).row_values(0)
    assert (
        f"&R&B{notice}".encode("latin-1" if "ä" in notice else "utf-16-le")
        in (tmp_path / "r.xls").read_bytes()
    )


def test_a_name_cannot_steer_the_terminal():
    text = printed(report_of([Card("\x1b[2Ja\x9b\u202eb\n", 1)], config={"notice": "\x1b]0;x\x07"}))

    assert not set(text) & set("\x1b\x9b\u202e\x07")


def test_a_narrow_or_ascii_terminal_still_gets_whole_figures(report):
    text = printed(report, width=60, encoding="ascii")

    assert text.count("9,400,000.00") >= 10
    assert "#" * 20 in text


def test_the_notice_is_in_every_format_and_on_every_sheet(tmp_path):
    report = report_of([Card("a", 1)], config={"notice": "R&D draft"})
    paths = {name: tmp_path / f"r.{name}" for name in output.REPORT_FORMATS}

    write_report(report, *paths.values())

    assert all("R&D draft" in paths[name].read_text() for name in ("csv", "json", "jsonl"))
    assert "R&amp;D draft" in paths["html"].read_text()
    assert "R&D draft" in printed(report)
    for name in ("xlsx", "xls"):
        sheets = {title: rows for title, rows in sheets_of(paths[name]).items() if title != "Chart data"}
        assert all(any("R&D draft" in row for row in rows) for rows in sheets.values())


def test_the_same_report_gives_the_same_bytes(report, files, tmp_path):
    for path in files.values():
        write_report(report, tmp_path / path.name)
        assert (tmp_path / path.name).read_bytes() == path.read_bytes()


def test_a_failure_in_the_last_file_leaves_all_files_as_they_were(report, tmp_path, monkeypatch):
    def fill_the_disk(report, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(csv_format, "write_report", fill_the_disk)
    (tmp_path / "a.json").write_text("old")

    with pytest.raises(Failure, match=r"Cannot write .*b\.csv \(no space left"):
        write_report(report, tmp_path / "a.json", tmp_path / "b.csv")

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.json": "old"}


@pytest.mark.usefixtures("capped")
def test_a_table_too_long_for_an_xls_sheet_leaves_no_file(tmp_path):
    rows = ({"day": datetime.date(2025, 1, 1)} for _ in range(65_536))

    with pytest.raises(UsageFailure, match="65,535 rows"):
        write_table(Table("T", (Column("day", "Day", Kind.DATE),), rows), tmp_path / "t.xls")

    assert list(tmp_path.iterdir()) == []


def test_a_replaced_file_keeps_its_permissions_and_a_link_stays_a_link(report, tmp_path):
    target, link = tmp_path / "private", tmp_path / "latest.CSV"
    target.touch(mode=0o600)
    link.symlink_to(target)

    write_report(report, link)

    assert link.is_symlink()
    assert (len(csv_rows(target)), stat.S_IMODE(target.stat().st_mode)) == (193, 0o600)


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_what_is_not_a_plain_file_is_not_replaced(tmp_path, make):
    make(tmp_path / "r.csv")

    with pytest.raises(Failure, match="not a plain file"):
        output.check_outputs([tmp_path / "r.csv"], output.REPORT_FORMATS)


@pytest.mark.parametrize(
    "unknown",
    [
        ("used", "unmeasured"),
        ("allocated", "unmeasured"),
        ("observed",),
        ("allocated", "used", "unmeasured"),
        ("observed", "allocated", "used", "unmeasured"),
    ],
)
def test_every_format_copes_with_a_source_that_knows_little(tmp_path, unknown):
    period = Period(PERIOD.start, PERIOD.start + 30)
    [day] = days_of(period, [Card("a", 0.5)], models=[ModelRow(pool="p", engine="e", model="m")])
    day.gpus = []
    for name in unknown:
        setattr(day.timeline[0], f"{name}_gpu_seconds", None)
        setattr(day.totals[0], f"{name}_gpu_hours", None)
        if name != "observed":
            setattr(day.owners[0], f"{name}_gpu_hours", None)
    if len(unknown) == 4:  # a host with tokens and no GPU
        day.totals, day.owners, day.timeline = [], [], []
    report = build_report([day], period, 900, ReportConfig(prices={"default": 1}))

    write_report(report, *(tmp_path / f"r.{name}" for name in output.REPORT_FORMATS))

    lines = {row[2]: row for row in sheets_of(tmp_path / "r.xlsx")["Summary"]}
    assert lines[unknown[0].capitalize()][3:7] == [None] * 4
    assert re.search(rf"^{unknown[0].capitalize()} +\u2013", printed(report), re.MULTILINE)
