import contextlib
import itertools
import json
import os
import re
import shutil
import subprocess
import time
from types import SimpleNamespace

import pytest

from gputally.common.errors import UsageFailure
from gputally.config import Config
from gputally.config.convert import convert_section
from gputally.config.document import parse_document
from gputally.sources.owners import slurm_jobs
from gputally.sources.owners.model import Holder, Owner
from gputally.sources.owners.slurm import STALE_FILE_SECONDS
from gputally.sources.small_files import MAX_FILE_BYTES, names_in
from tests.rigs.machine import write
from tests.rigs.programs import ROOT
from tests.sources.owners.cards import BIG, MIG, PLAIN, SMALL, A, B, C, card, poll_until, reserved, warnings

V2 = "system.slice/slurmstepd.scope"
SLUID = "s5K1KKYAYG5D00"
WITH_MIG = [card(0, A, 0), card(1, C, 1, instances=MIG), card(2, B, 2)]


@pytest.fixture
def expect(clock):
    def wait(directory, expected, cards=PLAIN):
        poll_until(directory, clock, cards, lambda found: found == expected)

    return wait


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"1": "42 1001"}, {("ada", "job 42", B, 1)}),
        ({A: "42 1002"}, {("grace", "job 42", A, 1)}),
        ({SMALL: "42 1002"}, {("grace", "job 42", SMALL, 1)}),
        ({"0": "42\n43"}, {("unknown", "job 42", A, 1), ("unknown", "job 43", A, 1)}),
        ({"2.2": "42"}, {("unknown", "job 42", BIG, 1)}),
        (
            {"0": json.dumps({"SLURM_JOB_ID": "42", "SLURM_JOB_USER": "lin"}, indent=2)},
            {("lin", "job 42", A, 1)},
        ),
        ({"0": "", "1": "0 0", "2": "{", "README": "42", "3": b"\xff\0"}, set()),
    ],
    ids=["jobstats", "by uuid", "by mig uuid", "dcgm", "dcgm mig", "amd", "no job"],
)
def test_the_prolog_files_of_other_exporters_reserve_gpus(machine, open_directory, expect, files, expected):
    write(machine.prolog, files)
    directory = open_directory()
    expect(directory, expected, [*PLAIN, card(2, C, 2, instances=MIG)])
    assert warnings(directory) == []


@pytest.mark.parametrize(
    "cgroup",
    [
        "freezer/slurm/uid_1001/job_42/step_batch",
        f"{V2}/job_42/step_batch/user/task_0",
        f"{V2}/{SLUID}/step_batch/user/task_0",
    ],
)
def test_a_job_reserves_the_gpus_in_its_environment_until_it_ends(machine, open_directory, expect, cgroup):
    environ = {"SLURM_JOB_ID": 42, "SLURM_JOB_GPUS": "1", "CUDA_VISIBLE_DEVICES": "0", "HF_TOKEN": "hunter2"}
    machine.slurm_task(100, cgroup, environ=environ)
    directory = open_directory()
    expect(directory, {("ada", "job 42", B, 1)})
    assert directory.holders([100]) == {100: Holder(Owner("slurm", "ada"), "job 42")}

    write(machine.cgroups / cgroup, {"cgroup.procs": ""})
    expect(directory, set())


def test_a_file_with_only_a_job_id_gets_its_user_from_the_job_named_by_slurmstepd(
    machine, open_directory, expect
):
    write(machine.prolog, {"0": "42"})
    title = "slurmstepd: [42.batch]"
    machine.slurm_task(90, f"{V2}/{SLUID}/step_batch/slurm", user="root", command="slurmstepd", title=title)
    machine.slurm_task(91, f"{V2}/{SLUID}/step_extern/user/task_special", user="root", command="sleep")
    machine.slurm_task(
        100, f"{V2}/{SLUID}/step_batch/user/task_0", user="grace", environ={"SLURM_JOB_GPUS": "1"}
    )
    machine.slurm_task(101, f"{V2}/{SLUID}/step_batch/user/task_1", user="root")
    directory = open_directory()
    expect(directory, {("grace", "job 42", A, 1)})  # the prolog's word beats the user's environment
    assert directory.holders([101]) == {101: Holder(Owner("slurm", "grace"), "job 42")}


def test_on_a_later_node_the_steps_gpus_count_and_stay_reserved_between_steps(
    machine, open_directory, expect
):
    machine.slurm_task(91, f"{V2}/job_42/step_extern/user/task_special", user="root", command="sleep")
    machine.slurm_task(
        100, f"{V2}/job_42/step_0/user/task_0", environ={"SLURM_JOB_GPUS": "0", "SLURM_STEP_GPUS": "1"}
    )
    directory = open_directory()
    expect(directory, {("ada", "job 42", B, 1)})
    shutil.rmtree(machine.cgroups / f"{V2}/job_42/step_0")
    machine.slurm_task(101, f"{V2}/job_43/step_0/user/task_0", environ={"SLURM_STEP_GPUS": "0"})
    expect(directory, {("ada", "job 42", B, 1), ("ada", "job 43", A, 1)})


@pytest.mark.parametrize(
    ("environ", "targets"),
    [
        ({"SLURM_JOB_GPUS": "0,2,3"}, {A, SMALL, B}),
        ({"SLURM_JOB_GPUS": "2", "CUDA_VISIBLE_DEVICES": BIG}, {BIG}),
    ],
)
def test_slurm_counts_mig_instances_in_their_cards_place(machine, open_directory, expect, environ, targets):
    machine.slurm_task(100, f"{V2}/job_42/step_batch/user/task_0", environ=environ)
    expect(open_directory(), {("ada", "job 42", target, 1) for target in targets}, WITH_MIG)


@pytest.mark.parametrize(
    ("order", "gpu", "warned"), [(None, A, True), ("index", A, False), ("minor", B, False)]
)
def test_where_indexes_and_minors_differ_the_setting_says_which_slurm_means(
    machine, open_directory, expect, order, gpu, warned
):
    write(machine.prolog, {"0": "42 1001"})
    directory = open_directory(slurm_gpu_order=order)
    cards = [card(0, "integrated", 0, "intel"), card(0, A, 1), card(1, B, 0)]
    expect(directory, {("ada", "job 42", gpu, 1)}, cards)
    assert ["owners.slurm_gpu_order" in warning for warning in warnings(directory)] == [True] * warned


def test_a_file_that_a_missed_epilog_left_reserves_nothing(machine, open_directory, expect):
    write(machine.prolog, {"0": "41 1001", "1": "42 1001", "2": "43 1002"})
    machine.slurm_task(100, f"{V2}/job_42/step_batch/user/task_0")
    long_ago = time.time() - STALE_FILE_SECONDS - 1
    for name in "01":
        os.utime(machine.prolog / name, (long_ago, long_ago))
    directory = open_directory()
    expect(directory, {("ada", "job 42", B, 1), ("grace", "job 43", C, 1)}, [*PLAIN, card(2, C, 2)])
    [warning] = warnings(directory)
    assert f"{machine.prolog}/0 names a job that has ended" in warning


def test_an_old_file_counts_where_slurms_cgroups_cannot_be_seen(machine, open_directory, expect):
    write(machine.prolog, {"0": "41 1001"})
    os.utime(machine.prolog / "0", (0, 0))
    expect(open_directory(), {("ada", "job 41", A, 1)})


@pytest.mark.parametrize("hidden", [True, False])
def test_without_the_right_to_read_a_job_the_warning_says_what_would_help(
    machine, open_directory, clock, monkeypatch, hidden
):
    def refuse(*_):
        raise PermissionError

    machine.slurm_task(100, f"{V2}/job_42/step_batch/user/task_0", environ={"SLURM_JOB_GPUS": "0"})
    if hidden:
        machine.end(100)
    else:
        monkeypatch.setattr(slurm_jobs, "read_start", refuse)
    directory = open_directory()
    poll_until(directory, clock, PLAIN, lambda _: warnings(directory))
    assert "CAP_SYS_PTRACE" in warnings(directory)[0]
    assert reserved(directory, PLAIN) == set()


def test_only_slurms_variables_are_kept_of_an_environment():
    data = b"HF_TOKEN=hunter2\0X=SLURM_JOB_ID=1\0SLURM_JOB_ID=42\0SLURM_JOB_GPUS=0,1\0"
    assert slurm_jobs.parse_environment(data) == {"SLURM_JOB_ID": "42", "SLURM_JOB_GPUS": "0,1"}


def test_the_prolog_and_epilog_in_the_docs_reserve_and_free_a_jobs_gpus(machine, open_directory, expect):
    def run(script):
        variables = {"SLURM_JOB_ID": "42", "SLURM_JOB_UID": "1001", "CUDA_VISIBLE_DEVICES": "0,1"}
        script = script.replace("/run/gpustat", str(machine.prolog))
        subprocess.run(["sh", "-c", script], env=variables | {"PATH": os.defpath}, check=True)

    prolog, epilog = re.findall(
        r"```sh\n(#!.*?)```", (ROOT / "docs/reference/owners.md").read_text(), re.DOTALL
    )
    run(prolog)
    directory = open_directory()
    expect(directory, {("ada", "job 42", A, 1), ("ada", "job 42", B, 1)})
    run(epilog)
    expect(directory, set())


@pytest.mark.usefixtures("capped")
def test_a_prolog_file_or_an_environment_is_read_only_up_to_its_limit(machine, open_directory, expect):
    write(machine.prolog, {"0": "41 1001" + "\n" * MAX_FILE_BYTES + "40 1001"})
    environ = {"PADDING": "x" * slurm_jobs.MAX_ENVIRONMENT_BYTES, "SLURM_JOB_GPUS": "1"}
    machine.slurm_task(100, f"{V2}/job_42/step_batch/user/task_0", environ=environ)
    expect(open_directory(), {("ada", "job 41", A, 1)})


@pytest.mark.parametrize(("strangers", "devices"), [(7, 1), (8, 0)])
def test_only_the_first_processes_of_a_step_are_tried(machine, strangers, devices):
    cgroup, pids = f"{V2}/job_42/step_batch", range(100, 101 + strangers)
    for pid in pids[:-1]:
        machine.slurm_task(pid, cgroup)
    machine.slurm_task(pids[-1], cgroup, environ={"SLURM_JOB_GPUS": "1"})
    write(machine.cgroups / cgroup, {"cgroup.procs": "\n".join(map(str, pids))})
    at_once = SimpleNamespace(get=lambda function, *arguments: function(*arguments))
    [job] = slurm_jobs.SlurmJobs(machine.cgroups, machine.proc, at_once).scan().values()
    assert len(job.devices) == devices


@pytest.mark.usefixtures("capped")
def test_a_folder_is_listed_no_further_than_the_limit(monkeypatch):
    endless = itertools.repeat(SimpleNamespace(name="0"))
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda folder: contextlib.nullcontext(endless))
        names = names_in("prolog")
    assert len(names) == 131_072


@pytest.mark.parametrize(
    ("files", "expected"),
    [(("/dev/nvidia[1-2]",), B), (("/dev/nvidia2", "/dev/nvidia0"), C), (("/dev/nvidia[0,2]",), A)],
)
def test_slurms_gpu_0_is_the_first_device_that_gres_conf_lists(
    machine, open_directory, expect, files, expected
):
    write(machine.prolog, {"0": "42 1001"})
    expect(open_directory(slurm_gpu_devices=files), {("ada", "job 42", expected, 1)}, [*PLAIN, card(2, C, 2)])


@pytest.mark.parametrize("files", ["nvidia1", "/dev/nvidia[2-1]", "/dev/nvidia[0-99999999]"])
def test_a_list_of_devices_that_names_none_is_refused(tmp_path, files):
    document = parse_document(f"owners: {{slurm_gpu_devices: ['{files}']}}", "config.yml", tmp_path)
    with pytest.raises(UsageFailure, match="slurm_gpu_devices"):
        convert_section(document, Config)
