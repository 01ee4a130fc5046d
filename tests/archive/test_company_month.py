"""A made-up company's October 2025 in Berlin, of 745 hours, billed live and from the archive."""

import csv
import datetime
import json
from decimal import Decimal
from functools import partial

import numpy as np
import openpyxl
import pytest

from gputally.archive.billing import make_bill
from gputally.archive.read import ArchivedDays
from gputally.config.load import load_config
from gputally.query.period import Period, midnight
from tests.archive.sites import Site
from tests.rigs.history import HeadOnlyPrometheus, scrapes, stored, write

H100, A100, ZONE = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB", "Europe/Berlin"
OCTOBER = Period.of_days(datetime.date(2025, 10, 1), datetime.date(2025, 10, 31), ZONE)
TIMES = scrapes(OCTOBER.start, OCTOBER.end + 600, 180)
SETTINGS = {
    "timezone": ZONE,
    "prices": {"H100": 2.5, "A100": 1.2},
    "rates": [
        {"gpu_model": "H100", "from": "2025-10-15", "price": 2},
        {"gpu_model": "H100", "node_labels": {"karpenter.sh/capacityType": "on-demand"}, "price": 4.1},
        {"host": "lab-1", "price": 0.5},
        {"host": "lab-2", "price": 1},
    ],
    "teams": {"research": ["ml-*"]},
    "team_label": "example.com/team",
    "slurm_jobs": "../../sacct/*.txt",
    "spread_free_cost": True,
    "budgets": {"research": 4000},
}
# The 14 days before the 15th have 336 hours, and the rest 409. On the H100s research holds 1,034 hours and
# product 505, which shares out the on-demand node's 696 free ones.
# alice's 96 and 48 hours share out the A100's 601.
LINES = [
    ("research", "gpu", "ml-train", H100, "336.000", "2.50", "840.00"),
    ("research", "gpu", "ml-train", H100, "409.000", "2.00", "818.00"),
    ("research", "gpu", "vision", H100, "289.000", "2.00", "578.00"),
    ("research", "free", "", H100, "467.618", "4.10", "1917.23"),
    ("product", "gpu", "vision", H100, "336.000", "2.50", "840.00"),
    ("product", "gpu", "vision", H100, "120.000", "2.00", "240.00"),
    ("product", "gpu", "web", H100, "49.000", "4.10", "200.90"),
    ("product", "free", "", H100, "228.382", "4.10", "936.37"),
    ("physics", "gpu", "alice", A100, "96.000", "1.20", "115.20"),
    ("physics", "free", "", A100, "400.667", "1.20", "480.80"),
    ("chemistry", "gpu", "alice", A100, "48.000", "1.20", "57.60"),
    ("chemistry", "free", "", A100, "200.333", "1.20", "240.40"),
    ("(no team)", "gpu", "ci", "", "48.000", "0.50", "24.00"),
    ("(no team)", "free", "", "", "745.000", "1.00", "745.00"),
    ("(no team)", "free", "", "", "1442.000", "0.50", "721.00"),
]
TOTAL = Decimal("8754.50")


def days(first, until):
    start, end = (
        midnight(datetime.date(2025, 9, 30) + datetime.timedelta(day), ZONE) for day in (first, until)
    )
    return (start <= TIMES) & (end > TIMES)


def series():
    def one(name, labels, value=1, present=None):
        return stored(name, labels, TIMES, value, present=present)

    def card(host, gpu, model, *holders):
        labels = {"job": "dcgm", "instance": host, "Hostname": host, "gpu": gpu, "modelName": model}
        labels["UUID"] = f"GPU-{host}-{gpu}"
        free = ~np.any([present for _, present in holders], axis=0)
        for holder, present in (*holders, ({}, free)):
            yield one("DCGM_FI_DEV_GPU_UTIL", labels | holder, 80 * bool(holder), present)

    def pod(namespace, name, node, present):
        labels = {"job": "ksm", "namespace": namespace, "pod": name}
        request = {"node": node, "resource": "nvidia_com_gpu", "container": "main"}
        found.append(one("kube_pod_container_resource_requests", labels | request, 1, present))
        found.append(one("kube_pod_status_phase", labels | {"phase": "Succeeded"}, 0, present))
        return {"exported_namespace": namespace, "exported_pod": name}, present

    found, always, team = [], days(0, 99), "label_example_com_team"
    for node, gpus, kind in ("k1", 2, "reserved"), ("k2", 1, "on-demand"), ("lab-1", 2, ""), ("lab-2", 1, ""):
        labels = {"job": "ksm", "node": node}
        found.append(one("kube_node_status_allocatable", labels | {"resource": "nvidia_com_gpu"}, gpus))
        found.append(one("kube_node_labels", labels | {"label_karpenter_sh_capacity_type": kind}))
    pod("ci", "tests", "lab-1", days(1, 3))  # only Kubernetes knows the labs' GPUs
    return [
        *card("k1", 0, H100, pod("ml-train", "pretrain", "k1", always)),
        *card("k1", 1, H100, pod("vision", "detect", "k1", always)),
        *card("k2", 0, H100, pod("web", "burst", "k2", days(25, 27))),  # over the change of clocks
        *card("hpc1", 0, A100, ({"hpc_job": 101}, days(2, 6)), ({"hpc_job": 102}, days(10, 12))),
        one("kube_namespace_labels", {"namespace": "ml-train", team: "overruled-by-the-pattern"}),
        one("kube_namespace_labels", {"namespace": "vision", team: "product"}, 1, days(0, 20)),
        one("kube_namespace_labels", {"namespace": "vision", team: "research"}, 1, days(20, 99)),
        one("kube_namespace_labels", {"namespace": "web", team: "overruled-by-the-pod"}),
        one(
            "kube_pod_labels",
            {"namespace": "ksm", "exported_namespace": "web", "pod": "burst", team: "product"},
        ),
        *found,
    ]


def read(path):
    return json.loads(path.read_text(), parse_float=Decimal)


def lines_of(bill):
    keys = ("team", "kind", "owner", "gpu_model", "quantity", "unit_price", "amount")
    return [tuple(str(line[key]) for key in keys) for line in bill["lines"]]


@pytest.mark.timeout(600)
def test_the_month_is_the_same_by_hand_live_closed_and_from_the_archive(user, tmp_path):
    (sacct := user.home / "sacct").mkdir()
    (sacct / "1.txt").write_text("JobIDRaw|User|Account\n101|alice|physics\n101.batch||physics\n")
    with HeadOnlyPrometheus(tmp_path / "prometheus") as server:
        write(server, series())
        user.configure(prometheus={"url": server.url}, report=SETTINGS, archive={"directory": user.archive})
        site = Site(user.archive)
        site.config = load_config(user.config_file)
        site.export(now=OCTOBER.start + 86400 + 900)
        teams = openpyxl.load_workbook(user.archive / "reports/2025/gpu-usage-2025-10-01.xlsx")["Teams"]
        assert {row[0] for row in teams.values} == {"Team", "research", "product", "(no team)"}
        site.set(formats=())
        site.export(now=OCTOBER.end + 3600)  # when job 102 is not yet in sacct's files
        (sacct / "2.txt").write_text("Account|JobIDRaw|User|\nphysics|101|alice|\nchemistry|102|alice|\n")
        user.succeeds("bill", "--month", "2025-10", "-o", "live.json")
        assert not (user.archive / "bills").exists()
        site.export(now=OCTOBER.end + 3 * 86400 + 900)
        assert "Closed October 2025 at 8,754.50 USD" in site.said

    (sacct / "1.txt").unlink()
    (sacct / "2.txt").write_text("JobIDRaw|User|Account\n101|alice|moved-since\n102|alice|chemistry\n")
    month = ("--from-archive", "--month", "2025-10")
    shown = user.succeeds("bill", *month, "-o", "archived.json", "-o", "bill.focus.csv").stdout
    assert "GPU bill, October 2025: 8,754.50 USD" in shown
    for path in "live.json", "archived.json", user.archive / "bills/2025/gpu-bill-2025-10.json":
        bill = read(user.home / path)
        assert (sorted(lines_of(bill)), bill["total"]) == (sorted(LINES), TOTAL)
        assert (bill["missing_gpu_hours"], bill["unpriced_gpu_hours"], bill["no_team_gpu_hours"]) == (
            0,
            0,
            48,
        )
        assert [warning[:52] for warning in bill["warnings"]] == [
            "48.00 allocated GPU-hours have no team: those of ci."
        ]
    research = bill["teams"][0]
    assert (research["amount"], research["budget"], research["previous_amount"]) == (
        Decimal("4153.23"),
        4000,
        None,
    )

    with (user.home / "bill.focus.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert sum(Decimal(row["BilledCost"]) for row in rows) == TOTAL
    assert [(row["ChargePeriodEnd"], row["BilledCost"]) for row in rows if row["x_Owner"] == "web"] == [
        ("2025-10-25T22:00:00Z", "98.40"),
        ("2025-10-26T23:00:00Z", "102.50"),
    ]

    report = site.report(datetime.date(2025, 10, 1), datetime.date(2025, 10, 31))
    assert report.totals["cost"] == pytest.approx(3713.70)
    assert report.totals["cost"] + report.totals["free_cost"] == pytest.approx(float(TOTAL))
    assert {row["team"]: row["cost"] for row in report.rows["teams"]} == pytest.approx(
        {"research": 2236, "product": 1280.9, "physics": 115.2, "chemistry": 57.6, "(no team)": 24}
    )
    owners = [(row["owner"], row["team"], row["allocated_gpu_hours"]) for row in report.rows["owners"]]
    assert {("vision", "product", 745), ("alice", "physics", 144)} < set(owners)
    assert len(owners) == 5

    user.configure(
        report=SETTINGS | {"prices": {"H100": 3, "A100": 1.2}}, archive={"directory": user.archive}
    )
    later = make_bill(load_config(user.config_file), OCTOBER, partial(ArchivedDays, user.archive))
    assert later.warnings[0].startswith(
        "October 2025 was closed at 8,754.50 USD and now comes to 9,090.50 USD, a difference of +336.00 USD "
        "(product +168.00, research +168.00)"
    )
