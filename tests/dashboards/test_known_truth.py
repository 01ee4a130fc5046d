"""Fleet and Owners on a real Prometheus, with series whose true hours are known."""

import pytest

from tests.rigs.grafana import View
from tests.rigs.history import (
    DAY,
    HOUR,
    HeadOnlyPrometheus,
    Job,
    Node,
    VictoriaMetrics,
    scrapes,
    stored,
    utc,
    write,
)
from tests.rigs.programs import ROOT
from tests.rigs.rules import replay

START = utc("2026-03-02")
END = START + 6 * HOUR
GAP = (START + 2 * HOUR, START + 3 * HOUR)
ODD_NAMES = ['a"} or vector(9) #', "a.*", "it's (1|2)", r"app\x2dgpu.service", "<script>$cluster", "研究"]
OWNER_TABLE = "GPU-hours and cost by owner"
IDLE_TABLE = "Who is holding idle GPUs now"


def dcgm_series():
    """Four cards and no cluster label: two work at 90%, one is held and idle, and one is free."""
    times = scrapes(START - 600, END + 600)
    for gpu, (namespace, percent) in enumerate([("train", 90), ("train", 90), ("notebooks", 0), ("", 0)]):
        labels = {"gpu": gpu, "UUID": f"GPU-{gpu}", "modelName": "NVIDIA A100", "Hostname": "node1"}
        labels |= {
            "namespace": namespace,
            "pod": namespace and f"{namespace}-0",
            "job": "dcgm",
            "instance": "node1",
        }
        yield stored("DCGM_FI_DEV_GPU_UTIL", labels, times, percent)
        yield stored("DCGM_FI_DEV_FB_USED", labels, times, 9000 if namespace else 0)


def recorded(level, amounts, times, present=None, **labels):
    return [
        stored(f"{level}:gputally_gpus_{state}:sum", labels, times, gpus, present=present, markers=True)
        for state, gpus in amounts.items()
    ]


def own_series():
    """An HA pair, with an hour's gap. Of 8 H100s with a price, 6 are held, 3 used and 1 unmeasured."""
    times = scrapes(START - 600, END + 600)
    present = (times < GAP[0]) | (times >= GAP[1])
    for replica in "ab":
        labels = {"source": "gputally", "cluster": "prod", "gpu_model": "H100", "replica": replica}
        amounts = {"observed": 8, "allocated": 6, "used": 3, "unmeasured": 1}
        yield from recorded("cluster", amounts, times, present, **labels)
        for gpus, owner in enumerate([*ODD_NAMES, "back`tick"], 1):
            amounts = {"allocated": gpus, "used": gpus / 4}
            yield from recorded("owner", amounts, times, present, **labels, owner_kind="user", owner=owner)
        yield from recorded("owner", {"allocated": 1}, times, **labels, owner_kind="user", owner="unjoined")
    labels = {"source": "gputally", "cluster": "lab", "gpu_model": "L4"}
    yield from recorded(
        "cluster", {"observed": 2, "allocated": 2, "used": 1, "unmeasured": 0}, times, **labels
    )
    price = {"cluster": "prod", "gpu_model": "H100", "currency": "EUR", "instance": "node1"}
    yield stored("gputally_gpu_price_per_hour", price, times, 2.0, present=present, markers=True)


def served():
    """One model on a priced H100 and an unpriced L4, and another on the H100 alone."""
    times = scrapes(START - 600, END + 600)
    for name, card, model, price in (
        ("a", "H100", "mixed", 3.6),
        ("b", "L4", "mixed", None),
        ("c", "H100", "priced", 3.6),
    ):
        job = Job("llm", 0, START - HOUR, END + HOUR, 0.5, "service", model, 100)
        yield from Node(name, gpus=1, gpu_model=card, price=price, jobs=[job]).series(
            times, cluster="serving"
        )


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    with HeadOnlyPrometheus(tmp_path_factory.mktemp("mixed")) as server:
        times = scrapes(START, END)
        other = recorded("cluster", {"observed": 99, "allocated": 99}, times, source="dcgm", cluster="prod")
        write(server, [*own_series(), *other])
        yield server.url


@pytest.mark.parametrize("kind", [HeadOnlyPrometheus, VictoriaMetrics])
def test_a_part_of_the_cost_is_not_shown_as_the_whole_on_either_server(tmp_path, kind):
    with kind(tmp_path) as server:
        write(server, [one for one in own_series() if not one.name.startswith("owner")])
        end = END - HOUR

        assert View("fleet", server.url, START, end).figure("Cost") is None
        assert View("fleet", server.url, START, end, cluster=["prod"]).figure("Cost") == pytest.approx(
            48, rel=0.01
        )
        assert View("fleet", server.url, START, end, price="1").figure("Cost") == pytest.approx(58, rel=0.01)

        write(server, list(served()))
        serving = View("serving", server.url, START, end, currency="USD")

        assert serving.figure("Cost per million tokens") is None
        costs = {
            model: row.get("Cost per million tokens")
            for model, row in serving.rows("Models", "model").items()
        }
        assert costs == {"mixed": None, "priced": pytest.approx(10, rel=0.01)}


def test_fleet_and_owners_work_from_dcgm_exporters_series_alone(tmp_path):
    with HeadOnlyPrometheus(tmp_path) as server:
        write(server, dcgm_series())
        replay(server, [ROOT / "rules/dcgm.yml"], scrapes(START - 300, END + 300, 240))
        fleet, owners = (View(name, server.url, START, END, price="1.50") for name in ("fleet", "owners"))

        assert fleet.options == {"source": ["dcgm"], "cluster": [], "currency": [], "notice": []}
        assert fleet.without_data() == []
        assert owners.without_data() == [
            (OWNER_TABLE, "Unmeasured"),  # none has any
            ("Workloads", "Since it last worked"),  # only our exporter says
        ]
        truth = {"Allocated GPU-hours": 18, "Used GPU-hours": 10.8, "Idle GPU-hours": 7.2}
        truth |= {"Use of allocation": 0.6, "Cost": 27, "Idle cost": 10.8}
        for view in (fleet, owners):
            assert {title: view.figure(title) for title in truth} == pytest.approx(truth, rel=0.001)
        rows = owners.rows(OWNER_TABLE, "owner")
        idle = {owner: row["Idle"] for owner, row in rows.items()}
        assert idle == pytest.approx({"train": 1.2, "notebooks": 6}, rel=0.001)
        assert View("fleet", server.url, START, END).figure("Idle cost") is None
        idlers = {"notebooks-0": {"GPUs": 1, "Idle, of the last 24 h": pytest.approx(6, abs=0.2)}}
        assert fleet.rows(IDLE_TABLE, "workload") == owners.rows(IDLE_TABLE, "workload") == idlers
        assert View("owners", server.url, START, END, owner=["train"]).rows(IDLE_TABLE, "workload") == {}


@pytest.mark.parametrize(
    ("start", "end", "observed_hours"),
    [
        (START, END, 5),
        (START, START + HOUR, 1),  # both ends lie on the grid, where Prometheus 2 takes a point more
        (START + 7, START + 107, 100 / HOUR),
        (START + 1.5 * HOUR, START + 2.5 * HOUR, 0.5),
        (START - 600 - 3 * DAY, END, 5 + 600 / HOUR),
    ],
)
def test_headlines_are_right_for_any_range_with_one_source_and_one_replica(mixed, start, end, observed_hours):
    view = View("fleet", mixed, start, end, cluster=["prod"])
    gpus = {"Allocated GPU-hours": 6, "Used GPU-hours": 3, "Idle GPU-hours": 2, "Cost": 12, "Idle cost": 4}
    assert {title: view.figure(title) / observed_hours for title in gpus} == pytest.approx(gpus, rel=0.01)
    assert view.figure("Use of allocation") == pytest.approx(0.6)


def test_a_gap_is_a_gap(mixed):
    whole = View("fleet", mixed, START, END, cluster=["prod"])
    for legend, gpus in {"Used": 3, "Idle": 2, "Unmeasured": 1, "Free": 2}.items():
        expected = dict.fromkeys(scrapes(START, END + 1, 60, gaps=[GAP]), gpus)
        assert whole.line("GPUs", legend) == expected
    inside = View("fleet", mixed, GAP[0] + 60, GAP[1] - 60, cluster=["prod"], price="1")
    assert len(inside.without_data()) == sum(len(panel["targets"]) for panel in inside.panels)


@pytest.mark.parametrize(("price", "cost"), [("", None), ("0.50", 66), (" 010.0 ", 180)])
def test_the_typed_price_is_for_models_with_none_and_without_it_the_cost_is_unknown(mixed, price, cost):
    view = View("fleet", mixed, START, END, price=price)
    assert view.figure("Cost") == (cost and pytest.approx(cost, rel=0.001))
    assert view.rows("GPU-hours and cost by model", "gpu_model")["H100"]["Cost"] == pytest.approx(
        60, rel=0.001
    )
    assert view.text("${currency:raw}") == "EUR"


def test_owners_names_stay_text(mixed):
    everyone = View("owners", mixed, START, END)
    assert everyone.options["owner"] == sorted([*ODD_NAMES, "unjoined"])
    assert "back`tick" in everyone.rows(OWNER_TABLE, "owner")
    for gpus, name in enumerate(ODD_NAMES, 1):
        allocated = View("owners", mixed, START, END, owner=[name]).figure("Allocated GPU-hours")
        assert allocated == pytest.approx(5 * gpus, rel=0.001), name
    assert sorted(View("owners", mixed, START, END, owner=ODD_NAMES).rows(OWNER_TABLE, "owner")) == sorted(
        ODD_NAMES
    )


def test_an_owner_whose_use_is_unknown_is_not_called_idle(mixed):
    row = View("owners", mixed, START, END).rows(OWNER_TABLE, "owner")["unjoined"]
    assert row == pytest.approx({"Allocated": 6, "Cost": 12, "GPUs now": 1})
