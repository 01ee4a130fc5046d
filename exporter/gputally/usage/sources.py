"""The families of series that a report can read."""

import importlib
from typing import TYPE_CHECKING

from gputally.common.errors import UsageFailure
from gputally.common.values import quoted

if TYPE_CHECKING:
    from gputally.usage.model import Adapter

AUTO, OWN_SOURCE, KUBERNETES = "auto", "gputally", "kubernetes"
# Each source's module in adapters/, which has an `ADAPTER`. Where two show the same GPU, the earlier counts.
# They are imported when needed, so that `--help` does not load numpy.
_MODULES = {
    OWN_SOURCE: "own",
    "dcgm": "dcgm",
    "amd": "amd",
    "nvidia-smi": "nvidia_smi",
    "runai": "runai",
    KUBERNETES: "kubernetes",
}
NAMES = tuple(_MODULES)


def adapters(source: str) -> dict[str, "Adapter"]:
    """The adapters that `--source` reads, the best first.

    Kubernetes knows no use, and takes dcgm-exporter's.
    """
    if source != AUTO and source not in NAMES:
        raise UsageFailure(f"There is no source {quoted(source)}", f"choose from {AUTO}, {', '.join(NAMES)}")
    names = {AUTO: NAMES, KUBERNETES: ("dcgm", KUBERNETES)}.get(source, (source,))
    return {
        name: importlib.import_module(f"gputally.usage.adapters.{_MODULES[name]}").ADAPTER for name in names
    }
