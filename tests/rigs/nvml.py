"""The simulated NVML: builds it, and gives the variables that make pynvml load it."""

import hashlib
import os
import subprocess
from pathlib import Path

from tests.rigs.programs import ROOT, require

SOURCE = Path(__file__).with_name("fake_nvml.c")
LIBRARY = "libnvidia-ml.so.1"


def build():
    folder = ROOT / ".tools/nvml" / hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]
    if not (folder / LIBRARY).exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"partial-{os.getpid()}"
        flags = ["-O2", "-shared", "-fPIC", "-pthread", f"-Wl,-soname,{LIBRARY}"]
        subprocess.run([require("gcc"), *flags, "-o", partial, SOURCE], check=True)
        partial.rename(folder / LIBRARY)
    return folder


def simulated(**settings):
    """`simulated(gpus=2, util="40,100/3/10")`: each name is a FAKE_NVML_ variable of fake_nvml.c."""
    variables = {f"FAKE_NVML_{name.upper()}": str(value) for name, value in settings.items()}
    return {"LD_LIBRARY_PATH": str(build()), **variables}


if __name__ == "__main__":
    build()
