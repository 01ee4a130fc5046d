"""A source is a family of series in Prometheus. Sources are alternatives: nothing adds two of them up."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gputally.query.source import Source

# Each module has a `SOURCE`. Between two that observed as much, `auto` takes the earlier.
_MODULES = {
    "gputally": "own",
    "dcgm": "dcgm",
    "runai": "runai",
    "kubernetes": "kubernetes",
    "nvidia-smi": "nvidia_smi",
    "amd": "amd",
}
NAMES = tuple(_MODULES)


def load(name: str) -> "Source":
    source: Source = importlib.import_module(f"{__name__}.{_MODULES[name]}").SOURCE
    return source
