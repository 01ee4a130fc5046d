import datetime

import pytest

from gputally.common.errors import UsageFailure
from gputally.config.load import load_config
from gputally.config.rates import Rate
from gputally.config.report import ReportConfig
from gputally.reports.build import build_report
from tests.rigs.usage import Card, days, days_of, report_of

DAY = days("2025-11-03")
SPOT = {"pool": "spot"}


def report(cards, edit=None, **settings):
    [day] = days_of(DAY, cards)
    day.host_labels = {"": {"node1": SPOT}}
    if edit:
        edit(day)
    return build_report([day], DAY, 900, ReportConfig(**settings))


def november(day):
    return datetime.date(2025, 11, day)


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ({"host": "NODE*", "node_labels": SPOT}, {"host": "node1", "gpu_model": "H100"}),
        ({"node_labels": SPOT}, {"gpu_model": "NVIDIA H100", "from_": november(3)}),
        ({"gpu_model": "h100 80gb"}, {"gpu_model": "H100", "from_": november(3)}),
        ({"from_": november(3)}, {"from_": november(2)}),
        ({"until": november(4)}, {"host": "node1", "until": november(3)}),
        ({}, {"host": "node1", "from_": november(4)}),
        ({}, {"node_labels": SPOT | {"zone": "a"}}),
    ],
)
def test_the_most_particular_rate_wins_in_either_order(winner, loser):
    rates = Rate(price=2, **winner), Rate(price=9, **loser)
    for order in rates, rates[::-1]:
        assert report([Card("alice")], rates=order, prices={"H100": 5}).totals["cost"] == 48


def test_a_model_whose_price_changes_has_its_full_hours_and_queue_once():
    period = days("2025-11-03", "2025-11-05")
    usages = list(days_of(period, [Card("alice")]))
    for usage in usages:
        usage.totals[0].full_hours, usage.totals[0].queued_gpu_hours = 24, 5
    config = ReportConfig(prices={"default": 3}, rates=(Rate(price=2, from_=november(4)),))
    rows = build_report(usages, period, 900, config).rows["gpu_models"]
    figures = [(row["price_per_hour"], row["full_hours"], row["queued_gpu_hours"]) for row in rows]
    assert figures == [(2, 72, 15), (3, None, None)]


def test_a_tie_on_the_data_is_an_error_unless_the_prices_agree():
    with pytest.raises(
        UsageFailure, match=r"\{host: node1, price: 2\} and .* tie for .* on node1 on 2025-11-03"
    ):
        report([Card("alice")], rates=(Rate(price=2, host="node1"), Rate(price=3, node_labels=SPOT)))
    assert (
        report([Card("alice")], rates=(Rate(price=2, host="node1"), Rate(price=2, host="*"))).totals["cost"]
        == 48
    )


@pytest.mark.parametrize(
    ("rates", "message"),
    [
        ("{gpu_model: H100}", "report.rates.price is missing"),
        ("{price: -1}", "cannot be negative"),
        ("{price: 1, from: 15.12.2026}", "write it like 2026-12-15"),
        ("{price: 1, from: 2026-12-15, until: 2026-12-15}", "holds on no day"),
        ("{price: 1, form: 2026-12-15}", "did you mean report.rates.from\\?"),
        ("{price: 1, node_labels: {'a=b': c}}", "not a Kubernetes label's key"),
        ("{price: 1, gpu_model: H100, until: 2027-01-01}, {price: 2, gpu_model: h100}", "tie, so give"),
    ],
)
def test_a_bad_rate_gets_one_message_with_its_line(rates, message, tmp_path):
    (tmp_path / "config.yml").write_text(f"report:\n  rates: [{rates}]\n")
    with pytest.raises(UsageFailure, match=rf"config.yml, line \d.*{message}"):
        load_config(tmp_path / "config.yml")


def test_a_rate_that_matches_nothing_warns_only_while_it_holds_and_hours_take_the_default():
    def warnings(prices, **rate):
        return report([Card("alice")], prices=prices, rates=(Rate(price=2, **rate),)).warnings

    [warning] = warnings({"default": 1}, host="lab-*")
    assert warning.startswith("No GPU matches {host: lab-*, price: 2} in report.rates, while 24.00 allocated")
    assert not warnings({"default": 1}, host="lab-*", until=november(1))
    assert not warnings({"default": 1, "H100": 3}, host="lab-*")
    assert not warnings({"default": 1}, host="node*")


def test_labels_that_are_not_scraped_give_warnings_with_the_flag_that_adds_them():
    settings = {"prices": {"H100": 1}, "rates": (Rate(price=2, node_labels=SPOT),), "team_label": "team"}
    nodes, pods = report_of([Card("alice")], config=settings).warnings
    assert all("24.00" in warning for warning in (nodes, pods))
    assert "--metric-labels-allowlist=nodes=[pool]" in nodes
    assert "namespaces=[team],pods=[team]" in pods


def test_hours_with_no_host_are_split_over_their_models_prices_and_the_report_says_so():
    def as_archived_without_workloads(day):
        day.workloads = []

    cards = [*[Card("alice")] * 6, Card(), Card(), Card("bob"), Card("bob")]
    made = report(
        cards, as_archived_without_workloads, prices={"H100": 1}, rates=(Rate(price=5, host="node2"),)
    )
    assert (made.totals["cost"], made.totals["free_cost"]) == (6 * 24 + 2 * 120, 48)
    assert [row["cost"] for row in made.rows["owners"]] == [288, 96]
    assert made.warnings[0].startswith("192.00 allocated GPU-hours name no host")


def test_each_hosts_published_price_counts():
    def published(day):
        day.totals[0].price_per_hour = 5
        day.published_prices = {("", "node1", day.totals[0].gpu_model): 1}

    assert report([Card("alice")] * 9, published).totals["cost"] == 8 * 24 + 120


def test_a_host_knows_its_rates_but_for_its_nodes_labels():
    rates = Rate(price=9, node_labels=SPOT), Rate(price=2, from_=november(3)), Rate(price=3, host="lab-*")
    config = ReportConfig(prices={"H100": 1}, rates=(*rates, Rate(price=4, host="*-9")))
    asked = ("a", november(2)), ("a", november(3)), ("lab-1", november(3)), ("lab-9", november(3))
    assert [config.price_on_host("H100", *where) for where in asked] == [1, 2, 3, None]


def test_energy_has_a_cost_that_is_no_part_of_the_cost():
    made = report([Card("alice"), Card()], prices={"H100": 1}, electricity_price=0.25)
    assert (made.totals["cost"], made.totals["energy_cost"], made.rows["owners"][0]["energy_cost"]) == (
        24,
        3.6,
        1.8,
    )
