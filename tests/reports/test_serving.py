"""How a pool's cost goes to its clients, and what the report says where it cannot."""

import io

import pytest
from rich.console import Console

from gputally.config.report import ReportConfig
from gputally.reports import serving
from gputally.reports.build import build_report
from gputally.reports.terminal import print_report
from gputally.usage.tables import ClientRow, ModelRow, RouteRow
from tests.rigs.usage import Card, days, days_of

MODEL = {"pool": "chat", "engine": "vllm", "model": "qwen", "generated_tokens": 1e6}
LOCAL = ModelRow(gpu_model=Card().model, allocated_gpu_hours=24, **MODEL)


def report(*traffic, models=(LOCAL,), pool="chat", currency="USD"):
    """Each day has a pool that costs 24, and its clients' seconds; or None, where no log was read."""
    period = days("2025-11-03", f"2025-11-{2 + len(traffic):02}")
    usage = list(days_of(period, [Card("llama")], models=models))
    for day, clients in zip(usage, traffic, strict=True):
        if clients is not None:
            day.requests = [RouteRow(pool=pool, route="/v1/completions", requests=len(clients))]
            day.clients = [
                ClientRow(pool=pool, client=name, requests=1, seconds=seconds)
                for name, seconds in clients.items()
            ]
    return build_report(usage, period, 3600, ReportConfig(prices={"default": 1.0}, currency=currency))


def costs(found):
    return {row["client"]: row["estimated_cost"] for row in found.rows["clients"]}


def test_a_quiet_days_cost_is_split_too_so_that_clients_add_up_to_the_pool():
    found = report({"a": 10}, {}, {"a": 20, "b": 10})
    assert (costs(found), found.warnings) == ({"a": 54, "b": 18}, [])


def test_the_cost_of_days_whose_clients_are_unknown_goes_to_none_of_them():
    found = report(None, None, {"a": 10})
    assert costs(found) == {"a": 24}
    assert [warning[:52] for warning in found.warnings] == [
        "48.00 of the cost of the pool chat is in no client's"
    ]
    assert report(None, None, {"a": 10}, currency="JPY").warnings[0].startswith("48 of the cost of the pool")


@pytest.mark.parametrize(
    ("pool", "seconds", "fix"), [("web", 1, "same `pool`"), ("chat", None, "$request_time")]
)
def test_a_cost_that_cannot_be_split_is_blank_and_the_report_says_why(pool, seconds, fix):
    found = report({"a": seconds}, pool=pool)
    assert costs(found) == {"a": None}
    assert [fix in warning for warning in found.warnings] == [True]


def test_clients_past_the_limit_add_up_as_one(monkeypatch):
    monkeypatch.setattr(serving, "MAX_CLIENTS", 1)
    found = report({"a": 2, "b": 1, "c": 1})
    assert costs(found) == {"a": 12, "others": 12}
    assert ["over 1 clients" in warning for warning in found.warnings] == [True]


def test_a_cost_per_token_that_leaves_out_a_remote_servers_tokens_says_so():
    found = report(None, models=(LOCAL, ModelRow(**MODEL)))
    assert found.rows["models"][0]["cost_per_million_tokens"] == 24
    assert ["counts 1,000,000 of its 2,000,000" in warning for warning in found.warnings] == [True]


def test_the_terminal_has_models_hours_and_cost_and_marks_the_estimate():
    console = Console(file=io.StringIO(), width=80)
    print_report(report({"a": 10}), console)
    lines = [line.split() for line in console.file.getvalue().splitlines()]
    assert ["qwen", "chat", "1,000,000", "24.00", "24.00", "24.00"] in lines
    assert ["a", "chat", "1", "0", "10.00", "24.00"] in lines
    assert "count generated tokens" in console.file.getvalue()
    assert "is an estimate" in console.file.getvalue()
