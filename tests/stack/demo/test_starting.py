"""What needs no running demo."""

import signal
import socket

import psutil
import pytest

from gputally.config import Config
from gputally.ledger.store import MetricStore
from gputally.series import gpus
from gputally.stack.demo.simulation import Simulation
from tests.rigs.programs import require

HOUR = 3600


def start_flags(user):
    return "demo", "--web.listen-address", f"127.0.0.1:{user.port}"


def test_a_folder_that_the_demo_did_not_make_is_left_alone(user):
    require("prometheus")
    kept = user.state_dir / "demo/archive/report.xlsx"
    kept.parent.mkdir(parents=True)
    kept.write_text("real")
    for _ in range(2):  # the first try must not make it look like the demo's
        assert "holds files that the demo did not make" in user.fails(*start_flags(user))
    assert kept.read_text() == "real"


def test_a_busy_port_or_no_prometheus_is_told_before_any_work(user):
    with socket.create_server(("127.0.0.1", user.port)):
        assert "choose another address with --web.listen-address" in user.fails(*start_flags(user))
    assert "install Prometheus" in user.fails(*start_flags(user), "--prometheus.binary", "absent", status=2)
    assert not user.state_dir.exists()


def test_ctrl_c_while_the_history_is_written_ends_everything(user):
    require("prometheus")
    demo = user.start("demo", wait=False)
    demo.wait_until((user.state_dir / "demo/state/prometheus/data/wal").exists, timeout=240)
    [prometheus] = psutil.Process(demo.pid).children()
    assert demo.stop(signal.SIGINT, timeout=120) == 0
    assert not prometheus.is_running()
    assert "status page" not in demo.output


def test_the_fleet_works_through_a_sleep_and_counts_nothing_twice_when_the_clock_is_set_back():
    book = MetricStore(lambda: 0.0)
    simulation = Simulation(book, Config(), epoch=1e9, since=1e9)
    for hours in (5, 1, 6):
        simulation.advance(1e9 + hours * HOUR)
    assert list(book.values(gpus.GPU_OBSERVED).values()) == pytest.approx([6 * HOUR] * 16)
    owners, cards = (sum(book.values(metric).values()) for metric in (gpus.OWNER_USED, gpus.GPU_USED))
    assert owners == pytest.approx(cards)
