"""`check prometheus`, on a real Prometheus."""

import re
import time

import pytest

from gputally.config.rates import Rate
from gputally.config.report import ReportConfig
from gputally.reports.check import check_report
from tests.rigs.history import (
    DAY,
    HOUR,
    HeadOnlyPrometheus,
    Job,
    Node,
    client_of,
    scrapes,
    stored,
    utc,
    write,
)
from tests.rigs.programs import free_port

NOON, MIDNIGHT = utc("2025-03-04T12:00"), utc("2025-03-05")
A100 = "NVIDIA A100-SXM4-80GB"


def fleet(times):
    """Two H100s on our exporter, which publishes their price. dcgm-exporter shows those, and an A100."""
    node = Node("box", gpus=2, jobs=[Job("alice", 0, 0, 4e9, use=0.5)], price=2.5)
    yield from node.series(times)
    cards = [("box", gpu, node.gpu_model) for gpu in range(2)] + [("old", 0, A100)]
    for host, gpu, model in cards:
        card = {"UUID": f"GPU-{host}-{gpu}", "gpu": gpu, "modelName": model, "Hostname": host}
        yield stored("DCGM_FI_DEV_GPU_UTIL", card | {"instance": f"{host}:9400"}, times, 50 * (gpu == 0))


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    now = time.time()
    times = [*scrapes(NOON - 2 * HOUR, MIDNIGHT + 1, 60), *scrapes(now - 2 * HOUR, now + 540, 60)]
    with HeadOnlyPrometheus(tmp_path_factory.mktemp("prometheus")) as server:
        write(server, fleet(times))
        yield server


def found(server, now, **settings):
    with client_of(server) as client:
        return [f"{one.level.value} {one}" for one in check_report(client, ReportConfig(**settings), now)]


@pytest.mark.parametrize("now", [NOON, MIDNIGHT + 10])
def test_each_source_has_its_gpus_and_each_model_its_price(prometheus, now):
    assert found(prometheus, now, prices={"A100 80GB": 1.6}) == [
        "ok source gputally: shows 2 GPUs, and a report takes 2 GPUs from it",
        "ok source dcgm: shows 3 GPUs, and a report takes 1 GPU from it",
        "ok price of NVIDIA H100 80GB HBM3: 2.50 USD an hour, as its exporter publishes, for 2 GPUs",
        f"ok price of {A100}: 1.60 USD an hour, by `A100 80GB` in report.prices, for 1 GPU",
    ]


def test_a_mean_that_happens_to_be_whole_is_still_called_one(tmp_path):
    """One GPU for the whole hour, and two more for its second half."""
    with HeadOnlyPrometheus(tmp_path) as server:
        write(server, Node("old", gpus=1).series(scrapes(NOON - 2 * HOUR, NOON + HOUR, 60)))
        joined = NOON - HOUR / 2
        write(server, Node("new", gpus=2).series(scrapes(joined, NOON + HOUR, 60), began=joined))

        assert found(server, NOON)[0] == "ok source gputally: shows 2 GPUs on average"


def test_a_server_with_no_gpu_series_is_a_warning(prometheus):
    [line] = found(prometheus, NOON - 30 * DAY)

    assert line.startswith("warning prometheus: has no GPU series from 11:00 to 12:00")


def test_what_would_make_a_report_warn_is_shown_and_fails_nothing(user, prometheus):
    prices = {"H100": 3, "A100 80G": 1.6, "default": 1}
    user.configure(prometheus={"url": prometheus.url}, report={"prices": prices})

    output = user.succeeds("check", "prometheus").stdout

    assert f"price of {A100}: 1.00 USD an hour, by `default`" in output
    assert re.search(
        r"^warning report of the last hour: No GPU model matches `A100 80G`", output, re.MULTILINE
    )


def test_the_server_of_an_up_that_is_still_to_come_is_absent_and_not_failed(user):
    address = f"127.0.0.1:{free_port()}"
    user.configure(prometheus={"url": None}, up={"listen_address": address})

    output = user.succeeds("check", "prometheus").stdout

    assert f"absent  prometheus: Cannot reach Prometheus at http://{address}" in output


def test_each_rate_and_team_pattern_shows_what_it_matches(prometheus, tmp_path):
    (tmp_path / "jobs").write_text("JobIDRaw|User|Account\n1|bob|physics\n")
    rates = Rate(price=0.4, host="ol*"), Rate(price=1, host="lab-*")
    teams = {"research": ("al*", "ml-*")}

    lines = found(prometheus, NOON, rates=rates, prices={"L4": 1}, teams=teams, slurm_jobs=tmp_path / "jobs")

    assert {
        "ok report.slurm_jobs: has 1 job id, of physics",
        f"ok price of {A100}: 0.4000 USD an hour, by report.rates, for 1 GPU",
        f"ok rate {{host: ol*, price: 0.4}}: prices {A100} on old",
        "absent rate {host: lab-*, price: 1}: prices no GPU",
        "absent price `L4`: is that of no GPU model in the last hour",
        "ok team research, `al*`: has alice",
        "absent team research, `ml-*`: has no owner in the last hour",
    } <= set(lines)


def test_owners_that_no_pattern_matches_are_listed(prometheus):
    lines = found(prometheus, NOON, teams={"research": ("ml-*",)})

    assert [line for line in lines if line.startswith("ok no team: ") and "alice" in line]


def test_a_live_bill_takes_the_published_price_and_with_none_at_all_says_so(user, prometheus):
    user.configure(prometheus={"url": prometheus.url})
    hour = ("--start", "2025-03-04T12:00", "--end", "2025-03-04T13:00")

    assert "2025-03-04 12:00 to 13:00: 2.50 USD" in user.succeeds("bill", *hour).stdout
    assert user.fails("bill", *hour, "--source", "dcgm", status=2).startswith("A bill needs prices")
