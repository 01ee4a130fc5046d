"""`check gpu --record` on the simulated driver, and the replay of recordings."""

import base64
import json
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputally.collectors.gpu.recording.file import MAX_BYTES, read_recording
from gputally.collectors.gpu.recording.load import judge
from gputally.collectors.gpu.recording.mask import Mask
from gputally.collectors.gpu.recording.session import replay
from gputally.common.errors import Failure
from gputally.common.findings import Level
from gputally.series.gpus import GPU_OBSERVED, GPU_USED, OWNER_ALLOCATED, OWNER_USED
from gputally.sources.owners.cgroups import parse_cgroups
from gputally.sources.owners.model import UNKNOWN, Owner
from tests.rigs import nvml
from tests.rigs.gpu_ledger import card
from tests.rigs.machine import Machine
from tests.rigs.programs import ROOT, require

RECORDINGS = sorted(Path(__file__).with_name("recordings").glob("*.json"))
POD, CONTAINER = "0a1b2c3d-1111-2222-3333-444455556666", "3f" * 32
HEADER = (
    "index, uuid, name, driver_version, utilization.gpu [%], memory.used [MiB], memory.total [MiB], "
    "temperature.gpu, power.draw [W], power.limit [W], clocks.current.sm [MHz], fan.speed [%]\n"
)
IDLE = "0 %, 0 MiB, 81920 MiB, 32, 70.00 W, 700.00 W, 345 MHz, 30 %"


def nvidia_smi(machine, *readings, pids=()):
    """Its figures come from the simulated driver's model. Returns the environment that finds it."""
    rows = [f"{n}, {nvml.uuid(n)}, {nvml.MODEL}, 570.00.00, {row}\n" for n, row in enumerate(readings)]
    apps = "gpu_uuid, pid, used_gpu_memory [MiB]\n" + "".join(
        f"{nvml.uuid(0)}, {pid}, 1024 MiB\n" for pid in pids
    )
    machine.tool("nvidia-smi", answers={"--query-gpu*": HEADER + "".join(rows), "--query-compute*": apps})
    return {"PATH": str(machine.bin)}


def levels(result):
    return dict(found[::-1] for found in re.findall(r"^(\w+) +([^:]+):", result.stdout, re.MULTILINE))


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")


def test_a_recording_replays_to_the_same_ledger_and_holds_no_name(user, machine):
    machine.process(100, command="secretjob", cgroup=f"/kubepods/burstable/pod{POD}/{CONTAINER}")
    machine.pod("secretteam", "secretpod", POD)
    machine.process(101, user="grace", cgroup="/system.slice/secretnode_slurmstepd.scope/job_987654/step_0")
    machine.process(102, cgroup="/system.slice/secretunit.service")
    machine.process(103, user="grace", cgroup="/user.slice/user-1002.slice/session-3.scope")
    user.configure(**machine.sections())
    driver = nvml.simulated(
        gpus=2,
        util="40,0",
        gpm=1,
        mig="1:1:3:50",
        procs="0:100:1024:c:3,0:101:1024,0:103:100:b:0,1:102:1024:c:1:1",
        names="100:/home/grace/secretjob --token secret,103:/home/grace/bin/gnome-shell --secret",
    )
    busy = "40 %, 2148 MiB, 81920 MiB, 48, 322.00 W, 700.00 W, 1980 MHz, 50 %"
    mig = IDLE.replace("0 %, 0 MiB", "[N/A], 1024 MiB")
    result = user.succeeds(
        "check", "gpu", "--record", "gpu.json", env=driver | nvidia_smi(machine, busy, mig, pids=(100, 101))
    )
    assert "GPU 0 power: pass (ours 322 W, nvidia-smi 322 W)" in result.stdout
    assert (result.stdout.count(": pass ("), levels(result)["GPU 1 utilisation"]) == (20, "absent")

    recording = read_recording(user.home / "gpu.json")
    totals, seconds = replay(recording), recording.rounds[-1].seconds
    assert totals == recording.totals
    assert list(totals[GPU_OBSERVED.name].values()) == pytest.approx([seconds] * 2)
    by_kind = {labels.split()[0]: value / seconds for labels, value in totals[OWNER_USED.name].items()}
    assert by_kind == pytest.approx({"kubernetes": 0.3, "slurm": 0.1, "service": 1.5 / 7}, abs=0.001)
    assert [parse_cgroups(each.text).known_fields() for each in recording.cgroups] == [
        each.fields for each in recording.cgroups
    ]
    assert len(recording.cgroups) == 4

    document = json.loads((user.home / "gpu.json").read_text())
    calls = [call for each in document["rounds"] for calls in each["answers"].values() for call in calls]
    assert any(microseconds for _, microseconds, _ in calls)
    written = [base64.b64decode(data) for call in calls for data in call[2].values()]
    text = json.dumps(document, ensure_ascii=False) + repr(written)
    for name in (
        "secret",
        "grace",
        "GPU-fa4e",
        "MIG-fa4e",
        POD[:8],
        "3f3f",
        "job_987654",
        "user-1002",
        str(user.home),
    ):
        assert name not in text


def test_a_difference_fails_a_busy_card_gets_no_load_and_the_recording_is_still_saved(user, machine):
    wrong = "0 %, 1024 MiB, 81920 MiB, 32, 300.00 W, 700.00 W, 345 MHz, [N/A]"
    driver = nvml.simulated(gpus=1, procs="0:7:1024", unsupported="temperature")
    result = user.run(
        "check", "gpu", "--record", "gpu.json", "--load", env=driver | nvidia_smi(machine, wrong, pids=(7, 8))
    )
    failed = {subject for subject, level in levels(result).items() if level == "failed"}
    assert (result.returncode, failed) == (1, {"GPU 0 power", "GPU 0 temperature", "GPU 0 processes", "load"})
    assert "no card is free" in result.stdout
    assert "GPU 0 power: fail (ours 70 W, nvidia-smi 300 W)" in read_recording(user.home / "gpu.json").results


def test_a_known_load_is_counted_and_goes_to_its_owner(user, machine):
    source, library = ROOT / "tests/rigs/fake_cuda.c", machine.bin / "libcuda.so.1"
    subprocess.run([require("gcc"), "-shared", "-fPIC", "-o", library, source], check=True)
    env = nvml.Control(user.home).env | nvidia_smi(machine, IDLE)
    env["LD_LIBRARY_PATH"] += f":{machine.bin}"
    result = user.succeeds("check", "gpu", "--record", "gpu.json", "--load", env=env)
    assert levels(result)["load on GPU 0, used time"] == levels(result)["load on GPU 0, owner"] == "ok"
    totals = replay(read_recording(user.home / "gpu.json"))
    assert sum(totals[GPU_USED.name].values()) == pytest.approx(5, abs=0.5)
    assert sum(totals[OWNER_ALLOCATED.name].values()) > 9


@pytest.mark.parametrize(
    ("used", "owner", "passed"),
    [(5, "ann", [True, True]), (10, "ann", [False, True]), (5, "bob", [True, False]), (5, "", [True, False])],
)
def test_a_load_fails_on_the_wrong_time_or_owner(used, owner, passed):
    owner = Owner("user", owner) if owner else UNKNOWN
    counted = "unknown\tunknown" if owner == UNKNOWN else "user\tann"
    after = {GPU_USED.name: {"0\tnvidia-0\tTest GPU": used}, OWNER_USED.name: {f"{counted}\tTest GPU": used}}
    findings = judge(card(), owner, 5.0, {name: {} for name in after}, after)
    assert [finding.level is Level.OK for finding in findings] == passed


def test_a_command_that_can_record_nothing_says_why(user):
    assert "NVML lists no card" in user.fails("check", "gpu", "--record", "gpu.json")
    assert "--record" in user.fails("check", "gpu", "--load", status=2)
    assert "check gpu --record" in user.fails("check", "nginx", "--record", "gpu.json", status=2)
    assert not (user.home / "gpu.json").exists()


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_each_kept_recording_replays_to_what_was_counted_on_its_host(path):
    recording = read_recording(path)
    totals = replay(recording)
    assert any(totals[GPU_OBSERVED.name].values())
    for name, values in recording.totals.items():
        assert totals[name] == pytest.approx(values, rel=0.01), name
    for cgroup in recording.cgroups:
        assert parse_cgroups(cgroup.text).known_fields() == cgroup.fields


@pytest.mark.usefixtures("capped")
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"\xff" + data,
        lambda data: b'{"x":' + b"[" * 100_000,
        lambda data: data.replace(b"recording 1", b"recording 2"),
        lambda data: data.replace(b'"seconds":0.0', b'"seconds":-1'),
    ],
)
def test_a_damaged_recording_is_refused(tmp_path, damage):
    (tmp_path / "gpu.json").write_bytes(damage(RECORDINGS[0].read_bytes()))
    with pytest.raises(Failure, match="is damaged, or is not a recording"):
        read_recording(tmp_path / "gpu.json")


@pytest.mark.usefixtures("capped")
def test_a_huge_recording_is_refused_without_reading_it_all(tmp_path):
    with (tmp_path / "gpu.json").open("wb") as file:
        file.truncate(100 * MAX_BYTES)
    with pytest.raises(Failure, match="limit of 32 MiB"):
        read_recording(tmp_path / "gpu.json")


@given(
    st.text("QÄZ\\ ", min_size=1), st.sampled_from(["/lxc.payload.{}/x", "/system.slice/{}.service", "/{}"])
)
def test_a_masked_cgroup_keeps_its_kind_and_none_of_its_names(name, path):
    text = f"0::{path.format(name)}"
    masked = Mask().cgroup(text)
    assert not set(masked) & set(name)
    assert parse_cgroups(masked).known_fields() == parse_cgroups(text).known_fields()
