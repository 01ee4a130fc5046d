from pathlib import Path

from gputally.config.schema import section, setting


@section
class HostConfig:
    procfs: Path = setting("Where the host's `/proc` is mounted.", default=Path("/proc"))
    sysfs: Path = setting("Where the host's `/sys` is mounted.", default=Path("/sys"))
