import pytest

from gputally.sources.owners.cgroups import Placement, parse_cgroups

ID = "3f" * 32
OTHER_ID = "c4" * 32
UID = "0a1b2c3d-1111-2222-3333-444455556666"
SLICED = UID.replace("-", "_")
IN_POD = Placement(pod_uid=UID.replace("-", ""), container_id=ID)
IN_CONTAINER = Placement(container_id=ID)
ROOTLESS = "/user.slice/user-1001.slice/user@1001.service"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (f"/docker/{ID}", IN_CONTAINER),
        (f"/system.slice/docker-{ID}.scope", IN_CONTAINER),
        (f"/machine.slice/libpod-{ID}.scope", IN_CONTAINER),
        (f"/machine.slice/libpod-{ID}.scope/container", IN_CONTAINER),
        (f"/libpod_parent/libpod-{ID}", IN_CONTAINER),
        (f"/machine.slice/machine-libpod_pod_{OTHER_ID}.slice/libpod-{ID}.scope", IN_CONTAINER),
        (f"/libpod_parent/{OTHER_ID}/libpod-{ID}", IN_CONTAINER),
        (f"{ROOTLESS}/user.slice/libpod-{ID}.scope", Placement(container_id=ID, uid=1001)),
        (f"/machine.slice/libpod-conmon-{ID}.scope", Placement()),
        (f"/system.slice/llm.service/libpod-payload-{ID}", Placement(container_id=ID, service="llm.service")),
        (f"/system.slice/nerdctl-{ID}.scope", IN_CONTAINER),
        (f"/default/{ID}", IN_CONTAINER),
        ("/lxc.payload.notebooks/init.scope", Placement(container_name="notebooks")),
        (f"/kubepods/burstable/pod{UID}/{ID}", IN_POD),
        (f"/kubepods/besteffort/pod{UID}/crio-{ID}", IN_POD),
        (f"/kubepods/pod{UID.replace('-', '')}/{ID}", IN_POD),
        *(
            (
                f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{SLICED}.slice/{runtime}-{ID}.scope",
                IN_POD,
            )
            for runtime in ("cri-containerd", "crio", "docker")
        ),
        (f"/kubepods.slice/kubepods-pod{SLICED}.slice/cri-containerd-{ID}.scope", IN_POD),
        (
            f"/system.slice/containerd.service/kubepods-besteffort-pod{SLICED}.slice:cri-containerd:{ID}",
            Placement(pod_uid=IN_POD.pod_uid, service="containerd.service"),
        ),
        (f"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod{SLICED}.slice/crio-{ID}.scope", IN_POD),
        (
            f"/machine.slice/libpod-{OTHER_ID}.scope/container/kubepods/pod{UID}/{ID}",
            IN_POD._replace(container_id=OTHER_ID),
        ),
        (f"/../../kubepods-burstable-pod{SLICED}.slice/cri-containerd-{ID}.scope", IN_POD),
        (f"/../{ID}", IN_CONTAINER),
        ("/slurm/uid_1001/job_42/step_0/task_0", Placement(slurm_job="42", uid=1001)),
        ("/slurm_gpu07/uid_0/job_42/step_batch", Placement(slurm_job="42", uid=0)),
        ("/system.slice/slurmstepd.scope/job_42/step_0/user/task_0", Placement(slurm_job="42")),
        ("/system.slice/gpu07_slurmstepd.scope/job_42/step_0/user/task_0", Placement(slurm_job="42")),
        (
            "/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0/user/task_0",
            Placement(slurm_job="s5K1KKYAYG5D00"),
        ),
        ("/system.slice/slurmstepd.scope/system", Placement()),
        ("/system.slice/ollama.service", Placement(service="ollama.service")),
        ("/system.slice/system-llama.slice/llama@7861.service", Placement(service="llama@7861.service")),
        ("/system.slice/ollama.service (deleted)", Placement(service="ollama.service")),
        ("/user.slice/user-1001.slice/session-7.scope", Placement(uid=1001)),
        (f"{ROOTLESS}/app.slice/gnome-terminal-server.service", Placement(uid=1001)),
        ("/system.slice/ssh.service", Placement()),
        ("/system.slice/cron.service", Placement()),
        ("/system.slice/run-u1234.service", Placement()),
        ("/system.slice/run-r0123456789abcdef0123456789abcdef.service", Placement()),
        ("/", Placement()),
    ],
)
@pytest.mark.parametrize("prefix", ["0::", "4:cpu,cpuacct:"])
def test_each_runtimes_cgroup_is_recognised(prefix, path, expected):
    assert parse_cgroups(f"{prefix}{path}\n") == expected


def test_under_cgroup_v1_a_job_is_found_though_systemds_line_names_slurmd():
    text = "12:pids:/system.slice/slurmd.service\n7:freezer:/slurm/uid_1001/job_42/step_0\n0::/\n"
    assert parse_cgroups(text) == Placement(slurm_job="42", uid=1001, service="slurmd.service")


def test_a_user_cannot_pose_as_anothers_job_by_naming_their_own_cgroups():
    assert parse_cgroups(f"0::{ROOTLESS}/slurm/uid_1002/job_42") == Placement(uid=1001)
