"""The simulated NVML, for a child process (`simulated`, `Control`) or inside this one (`Simulation`)."""

import contextlib
import ctypes
import hashlib
import os
import subprocess
from pathlib import Path
from unittest import mock

from tests.rigs.programs import ROOT, require

SOURCE = Path(__file__).with_name("fake_nvml.c")
LIBRARY = "libnvidia-ml.so.1"
MODEL = "NVIDIA Simulated 80GB"


def build():
    sources = SOURCE.read_bytes() + SOURCE.with_name("fake_nvml_world.h").read_bytes()
    folder = ROOT / ".tools/nvml" / hashlib.sha256(sources).hexdigest()[:12]
    if not (folder / LIBRARY).exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"partial-{os.getpid()}"
        flags = ["-O2", "-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic", f"-Wl,-soname,{LIBRARY}"]
        subprocess.run([require("gcc"), *flags, "-o", partial, SOURCE], check=True)
        partial.rename(folder / LIBRARY)
    return folder


def simulated(**settings):
    """`simulated(gpus=2, util="40,100/3/10")`: each name is a FAKE_NVML_ variable of fake_nvml.c."""
    variables = {f"FAKE_NVML_{name.upper()}": str(value) for name, value in settings.items()}
    return {"LD_LIBRARY_PATH": str(build()), **variables}


def uuid(gpu, box=0):
    return f"GPU-fa4e{gpu:04x}-{box:04x}-4000-8000-{gpu:012x}"


def mig_uuid(gpu, instance, compute_instance=0):
    return f"MIG-fa4e{gpu:04x}-0000-4000-8000-{instance:06x}{compute_instance:06x}"


class Control:
    """Settings that change while a child runs: start it with `env=control.env`."""

    def __init__(self, folder, **settings):
        self.path = Path(folder) / "nvml-control"
        self.env = simulated(control=self.path)
        self._settings = {"gpus": 1, "faults": ""}
        self.set(**settings)

    def set(self, **settings):
        """`faults` is such as "lost 1 hang 2". What is not named stays."""
        self._settings |= settings
        lines = [value if name == "faults" else f"{name}={value}" for name, value in self._settings.items()]
        partial = self.path.with_suffix(".partial")
        partial.write_text("\n".join(lines) + "\n")
        partial.rename(self.path)


class Simulation(Control, contextlib.ExitStack):
    """A private copy of the library under this process's pynvml, whose time moves only by `advance`.

    `without` names calls, or the ends of their names, that this driver does not have.
    """

    def __init__(self, folder, *, without=(), start=1_700_000_000.0, **settings):
        import pynvml

        contextlib.ExitStack.__init__(self)
        code = (build() / LIBRARY).read_bytes()
        for name in (LIBRARY, *without):  # under its own name, it would stay loaded for every later test
            assert f"{name}\0".encode() in code, name
            code = code.replace(f"{name}\0".encode(), f"{name[:-1]}?\0".encode())
        copy = Path(folder) / f"nvml-{os.urandom(4).hex()}.so"
        copy.write_bytes(code)
        self._library = ctypes.CDLL(str(copy))
        self._elapsed, self._start = 0.0, start
        self.advance(0)
        Control.__init__(self, folder, **settings)
        self.enter_context(
            mock.patch.multiple(pynvml, nvmlLib=self._library, _nvmlGetFunctionPointer_cache={})
        )
        self.enter_context(mock.patch("gputally.sources.gpu.nvml.LIBRARY", str(copy)))

    def set(self, **settings):
        super().set(**settings)
        self._library.fakeNvmlRead(bytes(self.path))

    def clock(self):
        return self._elapsed

    def advance(self, seconds):
        self._elapsed += seconds
        self._library.fakeNvmlSetTime(ctypes.c_double(self._start + self._elapsed))

    def set_wall_clock(self, unix_time):
        self._start = unix_time - self._elapsed
        self.advance(0)

    @property
    def calls(self):
        """How many calls it has had, and how many of them were process lists."""
        return self._library.fakeNvmlCalls(0), self._library.fakeNvmlCalls(1)

    @property
    def gpm_samples(self):
        return ctypes.c_int.in_dll(self._library, "fakeNvmlGpmSamples").value


if __name__ == "__main__":
    build()
