"""What a source has to say about itself, for the log, the status page and `check`."""

from enum import Enum
from typing import NamedTuple


class Level(Enum):
    OK = "ok"
    ABSENT = "absent"  # this host has no such thing, which is no fault
    WARNING = "warning"
    FAILED = "failed"


class Finding(NamedTuple):
    """`Finding(Level.FAILED, "log /var/log/x", "cannot be read", "add this user to the group adm")`."""

    level: Level
    subject: str
    text: str
    mend: str = ""

    def __str__(self) -> str:
        return f"{self.subject}: {self.text}" + (f"; {self.mend}" if self.mend else "")
