"""Exports that come before their data, that have nothing to do, and that find none."""

import datetime

import pytest

from gputally.archive.layout import Day
from gputally.common.errors import Failure, UsageFailure
from gputally.query.connection import Connection
from gputally.query.period import ONE_DAY, midnight
from tests.archive.sites import Site
from tests.rigs.exporters import Scraped
from tests.rigs.history import DAY, HOUR, HeadOnlyPrometheus, Job, Node, scrapes, write

approx = pytest.approx

DATE = datetime.datetime.now(datetime.UTC).date() - 26 * ONE_DAY
START = midnight(DATE, "UTC")
END = START + DAY
NOW = END + 1200


@pytest.fixture
def server(tmp_path):
    with HeadOnlyPrometheus(tmp_path / "prometheus") as started:
        yield started


@pytest.fixture
def site(tmp_path, server):
    return Site(tmp_path / "archive", server.url, NOW, formats=())


@pytest.fixture
def asked(monkeypatch):
    """Each request to Prometheus. A query with `fails` in it gets that as its error, while that is set."""
    ask = Connection.ask

    class Requests(list):
        fails = None

    def counted(connection, path, parameters, *more, **options):
        requests.append(path)
        if requests.fails and requests.fails in dict(parameters).get("query", ""):
            raise Failure("Prometheus answered 500.")
        return ask(connection, path, parameters, *more, **options)

    requests = Requests()
    monkeypatch.setattr(Connection, "ask", counted)
    return requests


def scraped(name, start, end, *, source="gputally", gpus=8):
    node = Node(name, gpus=gpus, jobs=[Job("alice", 0, START, END + DAY, use=0.5)])
    times = scrapes(start, end, 60)
    return node.series(times, began=START) if source == "gputally" else list(Scraped(node, times).dcgm())


@pytest.mark.parametrize("source", ["gputally", "dcgm"])
def test_a_day_that_the_server_was_behind_on_is_replaced_once_it_catches_up(site, server, hub, repo, source):
    site.set(repo=repo)
    write(server, scraped("one", START, END - 4 * HOUR + 1, source=source))
    site.export()
    assert site.observed(DATE) == approx(160, abs=0.3)
    write(server, scraped("one", END - 4 * HOUR + 60, NOW, source=source))
    site.export()
    assert site.observed(DATE) == approx(192, abs=0.3)
    assert (hub.files(repo), len(hub.commits(repo))) == (site.files, 2)


def test_so_is_one_that_a_single_node_was_behind_on(site, server):
    write(server, scraped("one", START, NOW, gpus=1) + scraped("two", START, END - 4 * HOUR + 1, gpus=1))
    site.export()
    write(server, scraped("two", END - 4 * HOUR + 60, NOW, gpus=1))
    site.export(now=NOW + HOUR)
    assert site.observed(DATE) == approx(48)


def test_a_counters_gap_across_midnight_is_fixed_by_the_export_after_it_closes(site, server):
    write(server, scraped("one", START, END - 2 * HOUR + 1))
    site.export()
    assert site.observed(DATE) == approx(176, abs=0.3)
    write(server, scraped("one", END + HOUR, END + 2 * HOUR))
    site.export(now=END + 2 * HOUR)
    assert site.observed(DATE) == approx(192)


@pytest.mark.parametrize(
    "spans",
    [
        [(START, NOW + HOUR)],
        [(START + hour * HOUR, START + (hour + 7) * HOUR) for hour in (0, 6, 12, 20)],
        [(START + 6 * HOUR, START + 18 * HOUR)],
        [(END + 60, NOW + HOUR)],
    ],
    ids=["healthy", "autoscaled", "incomplete for good", "no finished day"],
)
def test_an_export_with_nothing_to_do_makes_a_few_requests(site, server, asked, spans):
    write(server, [one for n, span in enumerate(spans) for one in scraped(f"node{n}", *span, gpus=1)])
    assert site.export() == []
    files = site.files
    asked.clear()
    assert site.export(now=NOW + HOUR) == []
    assert len([path for path in asked if path != "label/__name__/values"]) <= 3
    assert len(asked) <= 4
    assert (site.files, site.said.partition(":")[0]) == (files, "Nothing to export")


def test_a_query_that_fails_costs_only_its_rows_and_is_tried_again(site, server, asked, hub, repo):
    write(server, scraped("one", START, NOW, gpus=1))
    site.set(repo=repo, queries={"heavy": "vector(7)", "light": "vector(8)"})
    asked.fails = "vector(7)"
    with pytest.raises(Failure, match="'heavy' is left out of the snapshot"):
        site.export()
    assert (site.observed(DATE), len(site.rows(Day(DATE).snapshot, query="light"))) == (approx(24), 96)
    assert hub.files(repo) == site.files
    asked.fails = None
    site.export()
    assert len(site.rows(Day(DATE).snapshot, query="heavy")) == 96
    assert hub.files(repo) == site.files


def test_a_workbook_or_card_that_cannot_be_made_costs_no_day(site, server, monkeypatch):
    def refuse(*_, **__):
        raise Failure("Too many rows.")

    write(server, scraped("one", START, NOW, gpus=1))
    monkeypatch.setattr("gputally.archive.day.write_report", refuse)
    site.set(formats=("xls",))
    site.write("README.md", b"---\na: [\n---\n")
    with pytest.raises(Failure, match=r"\.xls is left out. Too many rows"):
        site.export()
    assert site.observed(DATE) == approx(24)
    assert "README.md is not a dataset card" in site.said


def test_days_on_end_without_data_are_a_warning_on_stderr_and_no_failure(site, server, user):
    write(server, scraped("one", START, END - HOUR, gpus=1))
    assert site.export(now=NOW + 2 * DAY) == []  # a weekend
    [warning] = site.export(now=NOW + 3 * DAY)
    assert f"no GPU data for the 3 days from {DATE + ONE_DAY}" in warning
    user.configure(prometheus={"url": server.url}, archive={"directory": site.root})
    assert user.succeeds("export").stderr.startswith(f"Warning: {server.url} has no GPU data for the 2")


def test_a_server_that_never_had_data_is_warned_of_from_the_third_day(site):
    assert site.export() == []
    assert len(site.export(now=NOW + 3 * DAY)) == 1


@pytest.mark.parametrize("slip", [{"source": "dgcm"}, {"selector": "job=="}])
def test_a_bad_source_or_selector_is_one_error(site, slip):
    site.set(**slip)
    with pytest.raises(UsageFailure, match=next(iter(slip))):
        site.export()
