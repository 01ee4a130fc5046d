"""A made-up machine: its /proc, /sys, users, containers' records, Slurm cgroups and vendors' tools."""

import json
import os
import shlex
import shutil
from pathlib import Path

from gputally.config import Config
from gputally.config.host import HostConfig
from gputally.config.owners import OwnersConfig

MIB, GIB = 1 << 20, 1 << 30
USERS = {"root": 0, "ada": 1001, "grace": 1002}


class Clock:
    def __init__(self):
        self.now = 1000.0

    def __call__(self):
        return self.now


def write(folder, files):
    """Each by rename, as a running exporter may be reading."""
    for name, content in files.items():
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        partial.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
        partial.rename(path)


def fdinfo(driver, address, client, **fields):
    """`engine_render="5 ns"` is the line `drm-engine-render:`."""
    fields = {"driver": driver, "client_id": client, "pdev": address} | fields
    lines = [f"drm-{name.replace('_', '-')}:\t{value}" for name, value in fields.items()]
    return "\n".join(["pos:\t0", "flags:\t02100002", *lines])


class Machine:
    def __init__(self, root):
        self.root = Path(root)
        self.proc, self.sys, self.bin = self.root / "proc", self.root / "sys", self.root / "bin"
        self.cgroups, self.prolog = self.sys / "fs/cgroup", self.root / "slurm"
        self.socket = self.root / "kubelet.sock"
        for folder in (self.proc, self.sys, self.bin):
            folder.mkdir(parents=True, exist_ok=True)
        accounts = (f"{name}:x:{uid}:{uid}::{self.root}/home/{name}:/bin/sh" for name, uid in USERS.items())
        write(self.root, {"passwd": "\n".join(accounts), "proc/sys/kernel/osrelease": "6.12.0"})

    def sections(self, **owners):
        """For `user.configure`."""
        paths = {
            "passwd_file": self.root / "passwd",
            "docker_data": self.root / "docker",
            "podman_data": self.root / "podman",
            "nerdctl_data": self.root / "nerdctl",
            "kubelet_socket": self.socket,
            "pod_logs": self.root / "pods",
            "slurm_prolog_dirs": (self.prolog,),
        }
        return {"host": {"procfs": self.proc, "sysfs": self.sys}, "owners": paths | owners}

    def config(self, **owners):
        sections = self.sections(**owners)
        return Config(host=HostConfig(**sections["host"]), owners=OwnersConfig(**sections["owners"]))

    def process(
        self, pid, *, parent=0, user="ada", cgroup="/", command="python", state="S", environ=None, title=""
    ):
        """A new process, also where the pid is in use."""
        uid = USERS.get(user, user)
        new = self.proc / f"new-{pid}"
        files = {
            "status": f"Name:\t{command}\nState:\t{state}\nPid:\t{pid}\nPPid:\t{parent}\n"
            f"Uid:\t{uid}\t{uid}\t{uid}\t{uid}",
            "comm": command,
            "cgroup": cgroup if ":" in cgroup.split("/")[0] else f"0::{cgroup}",
            "cmdline": f"{title or command}\0--api-key\0hunter2\0".encode(),
            "environ": "".join(f"{name}={value}\0" for name, value in (environ or {}).items()).encode(),
        }
        write(new, files)
        (new / "fd").mkdir()
        self.end(pid)
        new.rename(self.proc / str(pid))

    def end(self, pid):
        shutil.rmtree(self.proc / str(pid), ignore_errors=True)

    def open_card(self, pid, node, text, descriptor=5):
        write(self.proc / str(pid), {f"fdinfo/{descriptor}": text})
        link = self.proc / f"{pid}/fd/{descriptor}"
        if not link.is_symlink():
            link.symlink_to(f"/dev/dri/{node}")

    def card(self, minor, driver, address, files=None, *, pci_id="FFFF:FFFE"):
        """Its `device` folder, to which the names in `files` are relative. No table has the default id."""
        device = self.sys / f"class/drm/card{minor}/device"
        nodes = {f"drm/card{minor}/dev": "", f"drm/renderD{128 + minor}/dev": ""}
        write(device, nodes | (files or {}))
        write(device, {"uevent": f"DRIVER={driver}\nPCI_ID={pci_id}\nPCI_SLOT_NAME={address}"})
        return device

    def kfd_node(self, number, gpu_id, address, render_minor=128):
        domain, bus, slot, function = (int(part, 16) for part in address.replace(".", ":").split(":"))
        facts = (
            f"location_id {bus << 8 | slot << 3 | function}\ndomain {domain}\ndrm_render_minor {render_minor}"
        )
        write(self.sys / f"class/kfd/kfd/topology/nodes/{number}", {"gpu_id": gpu_id, "properties": facts})

    def kfd_process(self, pid, memory_by_gpu_id):
        files = {f"vram_{gpu_id}": size for gpu_id, size in memory_by_gpu_id.items()}
        write(self.sys / f"class/kfd/kfd/proc/{pid}", files)

    def pod(self, namespace, name, uid):
        (self.root / f"pods/{namespace}_{name}_{uid}").mkdir(parents=True)

    def docker_container(self, container_id, name, data="docker"):
        record = {"ID": container_id, "Config": {"Env": ["TOKEN=hunter2"]}, "Name": f"/{name}"}
        write(self.root / data, {f"containers/{container_id}/config.v2.json": json.dumps(record)})

    def slurm_task(self, pid, cgroup, **process):
        """`cgroup` is below the cgroup root, and under cgroup v1 starts with its controller."""
        v1 = cgroup.startswith("freezer/")
        self.process(pid, cgroup=f"7:{cgroup.replace('/', ':/', 1)}" if v1 else f"/{cgroup}", **process)
        write(self.cgroups / cgroup, {"cgroup.procs": pid})

    def tool(self, name, script="", answers=None):
        """`answers` maps shell patterns of its arguments to what it prints. Others go on to `script`."""
        cases = []
        for number, (pattern, text) in enumerate((answers or {}).items()):
            answer = self.bin / f"{name}-{number}.txt"
            write(self.bin, {answer.name: text.encode()})
            cases.append(f"{pattern}) exec cat {shlex.quote(str(answer))};;")
        log = shlex.quote(str(self.bin / f"{name}.calls"))
        lines = [
            "#!/bin/sh",
            f"PATH={os.defpath}",
            f'echo "$*" >> {log}',
            'case "$*" in',
            *cases,
            "esac",
            script or "exit 2",
        ]
        partial = self.bin / f".{name}"
        partial.write_text("\n".join(lines) + "\n")
        partial.chmod(0o755)
        partial.rename(self.bin / name)

    def calls(self, name):
        log = self.bin / f"{name}.calls"
        return log.read_text().splitlines() if log.exists() else []
