"""Reads the variables of the Run:ai report's cron job: PROMETHEUS_URL, START, END and STEP.

Other tools may use such plain names. So the last three count only if the first is set, and the first
overrides the configuration only when an .xls file is asked for, as it is by the script's users.
"""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gputally.cli.period import PeriodFlags
from gputally.config.load import Overrides, load_dotenv
from gputally.query.asked import PERIOD_FLAGS, Asked, asked_between, read
from gputally.query.dates import parse_moment, parse_step

_URL = "PROMETHEUS_URL"
_DAY = 86400


class ScriptSettings(NamedTuple):
    variables: Mapping[str, str]
    writes_xls: bool

    @classmethod
    def found(cls, outputs: Sequence[Path], *, unless: bool) -> "ScriptSettings":
        load_dotenv(Path(".env"))
        given = {name: os.environ.get(name, "").strip() for name in (_URL, "START", "END", "STEP")}
        variables = {name: text for name, text in given.items() if text and given[_URL] and not unless}
        return cls(variables, any(path.suffix.lower() == ".xls" for path in outputs))

    @property
    def defaults(self) -> Overrides:
        return {"prometheus.url": (_URL, self.variables.get(_URL))}

    @property
    def overrides(self) -> Overrides:
        return self.defaults if self.writes_xls and not os.environ.get("GPUTALLY_PROMETHEUS_URL") else {}

    def step(self) -> int | None:
        return read("STEP", parse_step, self.variables["STEP"]) if "STEP" in self.variables else None

    def period(self, flags: PeriodFlags, timezone: str, now: float) -> Asked | None:
        named = [name for name in ("START", "END") if name in self.variables]
        flagged = any(flags.get(name) is not None for name in PERIOD_FLAGS)
        if flagged or not (named or (self.variables and self.writes_xls)):
            return None
        # The script knows no zone but UTC.
        moments = {name: read(name, parse_moment, self.variables[name], "UTC", now) for name in named}
        end = moments.get("END", math.floor(now))
        if named:
            note = f"The period comes from {' and '.join(named)} in the environment."
        else:
            note = "This covers the last 24 hours, as the Run:ai script did. For a calendar day, give --date."
        asked = asked_between(moments.get("START", end - _DAY), end, timezone, now, ("START", "END"))
        return asked._replace(notes=(note,))
