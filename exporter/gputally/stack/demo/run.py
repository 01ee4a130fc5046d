"""Isolates the demo from everything real, writes its history, and runs `up` on it."""

import datetime
import logging
import math
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml

from gputally.archive.layout import CARD
from gputally.collectors import Context
from gputally.common.errors import Failure
from gputally.common.files import LockBusy, exclusive, write_whole
from gputally.common.findings import Finding, Level
from gputally.common.monotonic_event import MonotonicEvent
from gputally.config import Config
from gputally.config.load import PREFIX, load_config
from gputally.config.up import UpConfig
from gputally.expose.plugins import Create
from gputally.ledger.llm.samples import BackendStatus
from gputally.stack.demo import fleet, history
from gputally.stack.demo.serving import BACKENDS
from gputally.stack.demo.simulation import LONGEST_STEP, Simulation
from gputally.stack.prometheus import claim_address, find_binary
from gputally.stack.report_pages.order import WEEK
from gputally.stack.up import run_up

log = logging.getLogger(__name__)

NOTICE = "Simulated data: not from real GPUs"
_LOCK = "demo.lock"  # also the sign that a folder is ours to empty
_PARTS = {
    "gpu": f"{len(fleet.CARDS)} simulated GPUs",
    "llm": f"{len(BACKENDS)} simulated servers",
    "nginx": "simulated requests",
    "jobs": "simulated runs",
}


def run_demo(users: Config, stop: MonotonicEvent) -> None:
    """Run the demo. Of the user's settings it takes only the state folder, the addresses and the binary."""
    claim_address(users.web.listen_address, "--web.listen-address")
    up = UpConfig(
        listen_address=claim_address(users.up.listen_address, "--prometheus.listen-address"),
        binary=find_binary(users.up.binary),
        scrape_interval=history.SCRAPE_STEP,
        retention=30 * 86400.0,
    )
    folder = users.state_dir.absolute() / "demo"
    if folder.is_dir() and any(folder.iterdir()) and not (folder / _LOCK).exists():
        raise Failure(
            f"{folder} holds files that the demo did not make", "move them, or set another state_dir"
        )
    busy = LockBusy(f"Another demo is using {folder}", "stop it, or set another state_dir")
    with exclusive(folder / _LOCK, busy=busy):
        config_file = _prepare_folder(folder, f"http://{up.listen_address.from_this_host}")
        config = replace(load_config(config_file), web=users.web, up=up)
        log.info("demo: simulating the last %d days in %s", history.DAYS, folder)
        epoch = int(time.time()) // LONGEST_STEP * LONGEST_STEP
        since = history.write_history(config, epoch, stop)
        if not stop.is_set():
            run_up(
                config,
                config_file,
                stop,
                collectors=_collectors(epoch, since),
                first_report=WEEK,
                target_labels=history.TARGET_LABELS,
                prometheus_flags=history.PROMETHEUS_FLAGS,
            )


def _prepare_folder(folder: Path, prometheus_url: str) -> Path:
    """Empty the demo's folder, enter it and write its configuration, whose path is returned.

    After this, neither we nor our children see the user's variables or .env.
    """
    for name in ("state", "archive"):
        if (folder / name).exists():
            shutil.rmtree(folder / name)
    (folder / ".env").unlink(missing_ok=True)
    os.chdir(folder)
    for name in [name for name in os.environ if name.startswith(PREFIX)]:
        del os.environ[name]
    settings = {
        "state_dir": "state",
        "prometheus": {"url": prometheus_url},
        "report": {"notice": NOTICE, "prices": fleet.PRICES, "teams": fleet.TEAMS, **_billing()},
        "archive": {"directory": "archive"},
    }
    (folder / "archive").mkdir()
    write_whole(folder / "archive" / CARD, f"**{NOTICE}.**\n".encode())  # the export adds the rest
    write_whole(folder / "config.yml", yaml.safe_dump(settings, sort_keys=False).encode())
    return folder / "config.yml"


def _billing() -> dict[str, object]:
    """The L40Ss became cheaper just before the history. The budgets suit a month with a week's data."""
    cheaper = datetime.datetime.now(datetime.UTC).date() - datetime.timedelta(history.DAYS + 1)
    return {
        "rates": [{"gpu_model": "L40S", "from": cheaper, "price": 0.8}],
        "electricity_price": 0.3,
        "spread_free_cost": True,
        "budgets": {"research": 4000, "inference": 1000, "data": 800, "platform": 400},
    }


class _SimulatedCollector:
    """Stands in for a collector. The one named gpu moves the whole simulation."""

    interval = 1.0
    deadline = math.inf

    def __init__(self, name: str, simulation: Simulation) -> None:
        self._name, self._simulation = name, simulation

    def collect(self) -> Sequence[Finding]:
        if self._name == "gpu":
            self._simulation.advance(time.time())
        return [Finding(Level.OK, self._name, _PARTS[self._name])]

    def latest(self) -> Sequence[BackendStatus]:
        return self._simulation.backends

    def close(self) -> None:
        pass


def _collectors(epoch: float, since: float) -> list[tuple[str, Create]]:
    made: list[Simulation] = []

    def create(name: str, context: Context) -> _SimulatedCollector:
        if not made:
            made.append(Simulation(context.store, context.config, epoch=epoch, since=since))
        return _SimulatedCollector(name, made[0])

    return [(name, partial(create, name)) for name in _PARTS]
