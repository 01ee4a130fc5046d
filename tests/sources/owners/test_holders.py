import json
import os
import pwd
import subprocess
import threading

import pytest

from gputally.config import Config
from gputally.sources.owners import lookups, names
from gputally.sources.owners.directory import OwnerDirectory
from gputally.sources.owners.model import UNKNOWN, Holder, Owner
from tests.rigs.machine import write
from tests.rigs.programs import wait_until
from tests.sources.owners.cards import warnings

ID = "3f" * 32
POD = "0a1b2c3d-1111-2222-3333-444455556666"
DOCKER = f"/system.slice/docker-{ID}.scope"
ROOTLESS = f"/user.slice/user-1002.slice/user@1002.service/user.slice/libpod-{ID}.scope"


def holder_of(directory, pid):
    """On a loaded machine, a name may take longer than a caller waits for it."""
    return wait_until(lambda: (found := directory.holders([pid])[pid]).owner != UNKNOWN and found, "an owner")


@pytest.mark.parametrize(
    ("cgroup", "expected"),
    [
        ("/user.slice/user-1001.slice/session-3.scope", ("user", "ada", "python")),
        ("/system.slice/ollama.service", ("service", "ollama.service", "python")),
        (DOCKER, ("container", "trainer", "python")),
        ("/lxc.payload.lab/system.slice/x.service", ("container", "lab", "python")),
        ("/lxc/box1/system.slice/ollama.service", ("container", "box1", "python")),
        (
            "3:cpu,cpuacct:/lxc.payload/box1\n0::/lxc.payload/box1/system.slice/ollama.service",
            ("container", "box1", "python"),
        ),
        ("/pbs_jobs.service/jobid/501.head", ("user", "ada", "python")),
        (f"/kubepods/pod{POD}/{ID}", ("kubernetes", "ml-train", "bert-0")),
        ("/slurm/uid_1002/job_42/step_0", ("slurm", "grace", "job 42")),
        (f"/system.slice/slurmstepd.scope/job_42/step_0/user/task_0/{ID}", ("slurm", "ada", "job 42")),
    ],
)
def test_a_process_belongs_to_the_first_kind_of_owner_that_applies(machine, open_directory, cgroup, expected):
    machine.docker_container(ID, "trainer")
    machine.pod("ml-train", "bert-0", POD)
    machine.process(100, cgroup=cgroup)
    directory = open_directory()
    assert holder_of(directory, 100) == Holder(Owner(*expected[:2]), expected[2])
    assert directory.findings() == []


@pytest.mark.parametrize(
    ("cgroup", "path", "record"),
    [
        (DOCKER, "podman/overlay-containers/containers.json", [{"id": "x"}, {"id": ID, "names": ["llm"]}]),
        (DOCKER, "podman/btrfs-containers/volatile-containers.json", [{"id": ID, "names": ["llm"]}]),
        (DOCKER, f"nerdctl/1935db59/etchosts/default/{ID}/meta.json", {"ID": ID, "Name": "llm"}),
        (
            ROOTLESS,
            "home/grace/.local/share/containers/storage/overlay-containers/containers.json",
            [{"id": ID, "names": ["llm"]}],
        ),
        (ROOTLESS, f"home/grace/.local/share/docker/containers/{ID}/config.v2.json", {"Name": "/llm"}),
    ],
)
def test_a_container_is_named_by_its_runtimes_records(machine, open_directory, cgroup, path, record):
    write(machine.root, {path: json.dumps(record)})
    machine.process(100, cgroup=cgroup, user=232072)
    assert holder_of(open_directory(), 100).owner == Owner("container", "llm")


def test_containers_without_names_share_one_owner_and_check_says_what_would_name_them(
    machine, open_directory
):
    for pid in range(100, 130):
        machine.process(pid, cgroup=f"/docker/{pid:064x}")
    directory = open_directory()
    assert {holder_of(directory, pid).owner for pid in range(100, 130)} == {Owner("container", "unnamed")}
    assert holder_of(directory, 100).workload == "python in 000000000000"
    [warning] = warnings(directory)
    assert "CAP_DAC_READ_SEARCH" in warning


@pytest.mark.parametrize("kind", ["garbage", "pipe", "endless", "nested"])
@pytest.mark.usefixtures("capped")
def test_a_record_that_is_no_record_leaves_the_container_unnamed(machine, open_directory, kind):
    path = machine.root / f"docker/containers/{ID}/config.v2.json"
    path.parent.mkdir(parents=True)
    {
        "garbage": lambda: path.write_bytes(b'{"Name": "\xff'),
        "pipe": lambda: os.mkfifo(path),
        "endless": lambda: path.write_text(" " * names.MAX_RECORD_BYTES + '{"Name": "/late"}'),
        "nested": lambda: path.write_text('{"a":' * 100_000),
    }[kind]()
    machine.process(100, cgroup=DOCKER)
    assert holder_of(open_directory(), 100).owner == Owner("container", "unnamed")


def test_a_name_stays_when_its_record_goes_and_one_that_comes_late_is_found(machine, open_directory, clock):
    machine.process(100, cgroup=f"/kubepods/pod{POD}/{ID}")
    directory = open_directory()
    assert holder_of(directory, 100).owner == Owner("kubernetes", "unknown")
    assert "owners.pod_logs" in warnings(directory)[0]

    machine.pod("ml-train", "bert-0", POD)
    clock.now += 31
    wait_until(lambda: holder_of(directory, 100).owner.name == "ml-train")
    (machine.root / f"pods/ml-train_bert-0_{POD}").rmdir()
    clock.now += 3600
    assert directory.holders([100])[100].owner.name == "ml-train"
    assert warnings(directory) == []


def test_a_reused_pid_is_not_billed_to_its_former_owner(machine, open_directory, clock):
    machine.process(100, user="ada")
    directory = open_directory()
    for _ in range(3):
        clock.now += 40
        assert holder_of(directory, 100).owner.name == "ada"
    machine.process(100, user="grace")
    assert holder_of(directory, 100).owner.name == "grace"


def test_a_process_that_moves_to_another_cgroup_is_followed(machine, open_directory, clock):
    machine.process(100)
    directory = open_directory()
    holder_of(directory, 100)
    clock.now += 3600
    holder_of(directory, 100)
    (machine.proc / "100/cgroup").write_text("0::/system.slice/llm.service\n")
    clock.now += 30
    assert holder_of(directory, 100).owner == Owner("service", "llm.service")


def test_a_process_that_has_just_ended_keeps_its_owner_for_a_moment(machine, open_directory, clock):
    machine.process(100)
    directory = open_directory()
    holder = holder_of(directory, 100)
    machine.end(100)
    clock.now += 1
    assert directory.holders([100]) == {100: holder}
    assert warnings(directory) == []
    clock.now += 10
    assert directory.holders([100]) == {100: Holder(UNKNOWN)}


def test_a_pid_that_cannot_be_seen_is_unknown_until_it_is_forgotten(open_directory, clock):
    directory = open_directory()
    assert directory.holders([0, 4242]) == {0: Holder(UNKNOWN), 4242: Holder(UNKNOWN)}
    assert "PID namespace" in warnings(directory)[0]
    clock.now += 120
    directory.holders([])
    assert warnings(directory) == []


def test_a_uid_without_a_name_stands_for_itself(machine, open_directory):
    machine.process(100, user=54321)
    directory = open_directory()
    assert holder_of(directory, 100).owner == Owner("user", "54321")
    assert "owners.passwd_file" in warnings(directory)[0]


@pytest.mark.parametrize("cgroup", [DOCKER, f"/kubepods/pod{POD}/{ID}", "/system.slice/ci.service"])
def test_processes_in_the_exporters_own_container_or_unit_belong_to_their_users(
    machine, open_directory, cgroup
):
    machine.process("self", cgroup=cgroup)
    machine.process(100, cgroup=cgroup)
    assert holder_of(open_directory(), 100).owner == Owner("user", "ada")


def test_a_workload_has_no_arguments_and_names_are_fit_for_labels(machine, open_directory):
    machine.docker_container(ID, "x\n" * 500)
    machine.process(100, cgroup=DOCKER, command="node --key=hunt")
    holder = holder_of(open_directory(), 100)
    assert holder.workload == "node"
    assert holder.owner.name.isprintable()
    assert len(holder.owner.name) == 200


def test_a_hung_name_service_holds_up_nobody_and_piles_up_no_threads(
    machine, open_directory, clock, monkeypatch
):
    release, asked = threading.Event(), []

    def hang(uid):
        asked.append(uid)
        release.wait(120)
        return pwd.struct_passwd((f"u{uid}", "x", uid, uid, "", "/", ""))

    monkeypatch.setattr(pwd, "getpwuid", hang)
    machine.docker_container(ID, "trainer")
    machine.process(99, cgroup=DOCKER)
    pids = range(100, 120)
    for pid in pids:
        machine.process(pid, user=5000 + pid)
    directory = open_directory(passwd_file=None)
    try:
        assert set(directory.holders(pids).values()) == {Holder(UNKNOWN)}
        assert holder_of(directory, 99).owner.name == "trainer"
        for _ in range(3):
            clock.now += 60
            assert directory.holders(pids)[100].owner == Owner("user", "5100")
        wait_until(lambda: len(asked) >= lookups.MAX_RUNNING)
        assert len(asked) == lookups.MAX_RUNNING
    finally:
        release.set()

    def named():
        clock.now += 60
        return all(holder.owner.name == f"u{5000 + pid}" for pid, holder in directory.holders(pids).items())

    wait_until(named)


def test_only_the_most_recently_used_answers_are_remembered(clock, monkeypatch):
    monkeypatch.setattr(lookups, "MAX_ANSWERS", 2)
    monkeypatch.setattr(lookups, "WAIT_SECONDS", 60)
    asked, cache = [], lookups.Lookups(clock)

    def upper(word):
        asked.append(word)
        return word.upper()

    assert [cache.get(upper, word) for word in "abacab"] == list("ABACAB")
    assert asked == list("abcb")


def test_real_processes_belong_to_their_users(machine):
    others = [entry for entry in pwd.getpwall() if entry.pw_name in ("nobody", "daemon")]
    accounts = [pwd.getpwuid(os.getuid()), *(others if os.getuid() == 0 else [])]
    children = {}
    directory = OwnerDirectory(
        Config(owners=machine.config(passwd_file=None, cgroup_root=machine.cgroups).owners)
    )
    try:
        for account in accounts:
            try:
                children[account.pw_name] = subprocess.Popen(["sleep", "120"], user=account.pw_uid)
            except OSError:  # root of a user namespace, which has no other uid
                break
        for name, child in children.items():
            assert holder_of(directory, child.pid) == Holder(Owner("user", name), "sleep")
        assert children
    finally:
        directory.close()
        for child in children.values():
            child.kill()
            child.wait()


@pytest.mark.parametrize("parent", [11, 1], ids=["a child", "left in the background"])
@pytest.mark.parametrize(
    ("main", "worker", "expected"),
    [
        ("root", "ada", ("user", "ada")),
        ("root", "grace", ("user", "grace")),
        *(("root", uid, ("service", "jupyterhub.service")) for uid in (0, 998, 61500, 65534)),
        ("ada", "ada", ("service", "jupyterhub.service")),
    ],
)
def test_a_unit_that_root_runs_for_ordinary_users_gives_each_their_own_time(
    machine, open_directory, parent, main, worker, expected
):
    unit = "/system.slice/jupyterhub.service"
    machine.process(1, user="root", cgroup="/init.scope")
    machine.process(10, user=main, cgroup=unit, parent=1)
    machine.process(11, user=worker, cgroup=unit, parent=10)
    machine.process(100, user=worker, cgroup=unit, parent=parent)
    if parent == 1:
        write(machine.cgroups / unit[1:], {"cgroup.procs": "10\n11\n100"})
    assert holder_of(open_directory(), 100).owner == expected
