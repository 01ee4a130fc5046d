"""The status of one part of the setup, for the log, the status page and `gputally check`."""

from enum import Enum
from typing import NamedTuple

from gputally.common.errors import Failure


class Level(Enum):
    OK = "ok"
    ABSENT = "absent"  # this host has no such thing, which is not an error
    WARNING = "warning"
    FAILED = "failed"


class Finding(NamedTuple):
    """One line of status.

    Example: `Finding(Level.FAILED, "log /var/log/x", "cannot be read", "add this user to the group adm")`.
    """

    level: Level
    subject: str
    text: str
    fix: str = ""
    relayed: bool = False  # it tells of another program's failure, so the collector itself has worked

    @classmethod
    def from_failure(cls, level: Level, subject: str, failure: Failure) -> "Finding":
        return cls(level, subject, failure.cause, failure.fix)

    def __str__(self) -> str:
        return f"{self.subject}: {self.text}" + (f"; {self.fix}" if self.fix else "")
