"""The families of series that a report can read."""

AUTO = "auto"
# Each source's module in adapters/, which has an `ADAPTER`. Where two show the same GPU, the earlier counts.
# They are imported when needed, so that `--help` does not load numpy.
_MODULES = {
    "gputally": "own",
    "dcgm": "dcgm",
    "amd": "amd",
    "nvidia-smi": "nvidia_smi",
    "runai": "runai",
    "kubernetes": "kubernetes",
}
NAMES = tuple(_MODULES)
