"""Files and replies of Slurm 22.05, Docker 20.10, Podman 4.3 and kubelet 1.34, on one node with cgroup v1.

Its GPUs were declared to them, and were not real. What is expected is what `scontrol show job` and the
kubelet's own checkpoint said. Processes' statuses and environments are cut down.
"""

import json
from pathlib import Path

import pytest

from gputally.sources.owners.model import Holder, Owner
from tests.rigs.kubelet import Kubelet
from tests.rigs.machine import write
from tests.rigs.nvml import uuid
from tests.rigs.programs import wait_until
from tests.sources.owners.cards import card, poll_until, warnings

RECORDED = Path(__file__).with_name("recorded")
CARDS = [card(index, uuid(index), index) for index in range(4)]
BATCH_JOBS = {("ada", "job 5", uuid(0), 1), ("ada", "job 5", uuid(1), 1), ("grace", "job 6", uuid(2), 1)}


@pytest.fixture
def node(machine):
    files = json.loads((RECORDED / "node.json").read_text())
    write(machine.root, {name: text.encode() for name, text in files.items()})
    write(machine.root, {"passwd": "ada:x:2001:2001:::\ngrace:x:2002:2002:::"})


@pytest.mark.parametrize(
    ("pid", "kind", "name", "workload"),
    [
        (8094, "slurm", "ada", "job 5"),
        (8160, "slurm", "grace", "job 6"),
        (8351, "container", "trainer", "sleep"),
        (8399, "container", "notebook", "sleep"),
        (7523, "kubernetes", "vision", "train2-node1"),
    ],
    ids=["sbatch", "srun in an array's task", "docker", "podman", "containerd"],
)
def test_each_process_has_its_owner(node, open_directory, pid, kind, name, workload):
    directory = open_directory()
    wait_until(lambda: directory.holders([pid])[pid] == Holder(Owner(kind, name), workload), timeout=20)


def test_the_manuals_prolog_reserves_every_job_and_an_allocation_with_no_step(node, open_directory, clock):
    directory = open_directory()
    poll_until(directory, clock, CARDS, lambda found: found == BATCH_JOBS | {("grace", "job 7", uuid(3), 1)})
    assert warnings(directory) == []


def test_environments_reserve_the_jobs_that_have_run_a_step(node, open_directory, clock):
    directory = open_directory(slurm_prolog_dirs=())
    poll_until(directory, clock, CARDS, lambda found: found == BATCH_JOBS)
    assert warnings(directory) == []


def test_the_kubelet_reserves_whole_cards_and_replicas_but_nothing_for_a_finished_pod(open_directory, clock):
    expected = {
        ("vision", "train-node1", uuid(0), 1),
        ("vision", "train-node1", uuid(1), 1),
        ("search", "embed-node1", uuid(3), 2),
        ("speech", "notebook-node1", uuid(3), 1),
    }
    with Kubelet((RECORDED / "pod_resources.bin").read_bytes()) as kubelet:
        directory = open_directory(kubelet_socket=kubelet.socket)
        poll_until(directory, clock, CARDS, lambda found: found == expected)
        assert warnings(directory) == []
