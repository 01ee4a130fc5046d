"""Slurm's jobs with their users and accounts, from saved output of `sacct -P` or `sacct -p`."""

import csv
import glob
import json
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gputally.common.errors import UsageFailure, reason
from gputally.common.values import quoted

MAX_JOBS = 5_000_000
MAX_LINE_LENGTH = 1 << 20
_MAX_TITLE_LINES = 50
_SAVE = "save it again with `sacct -a -X -P -o JobIDRaw,User,Account`"
_DELIMITERS = "|\t;,"
# sacct does not escape its delimiter in these.
_FREE_TEXT = {"jobname", "comment", "admincomment", "constraints", "extra", "submitline", "workdir"}
# An id that a spreadsheet saved as `1.2E+07` has lost digits, and must not pass for a step.
_JOB_ID = re.compile(r"([0-9]{1,18})([_+][\w\[\],%:-]+)?(\.(?![0-9]+[Ee]).*)?", re.ASCII)
_DECIMAL_ID = re.compile(r"[0-9]+\.0+")


class Job(NamedTuple):
    user: str
    account: str


Jobs = dict[int, tuple[Job, ...]]
"""By id. Slurm uses an id again after a reset or on another cluster, so there is a job for each user."""


def read_jobs(pattern: Path) -> Jobs:
    """Read the files in the order of their names. A job's last row counts. Raises UsageFailure."""
    paths = [pattern] if pattern.is_file() else sorted(map(Path, glob.glob(str(pattern))))
    if not paths:
        raise UsageFailure(
            f"No file matches {pattern}", "correct report.slurm_jobs, or save sacct's output there"
        )
    jobs: Jobs = {}
    shared = cache(lambda *own: own)  # millions of jobs have a few hundred users
    for path in paths:
        for number, job in _jobs_in(path):
            jobs[number] = shared(*(other for other in jobs.get(number, ()) if other.user != job.user), job)
            if len(jobs) > MAX_JOBS:
                raise UsageFailure(
                    f"{pattern} holds more than {MAX_JOBS:,} jobs", "move the oldest files away"
                )
    return jobs


def _jobs_in(path: Path) -> Iterator[tuple[int, Job]]:
    try:
        with path.open("rb") as file:
            encoding = json.detect_encoding(file.read(4))
        # The columns that count are ASCII, and a job's name may be in any encoding.
        with path.open(encoding=encoding, errors="replace") as text:
            yield from parse_sacct(iter(lambda: text.readline(MAX_LINE_LENGTH + 1), ""))
    except OSError as error:
        raise UsageFailure(f"Cannot read {path} ({reason(error)})", "check report.slurm_jobs") from None
    except ValueError as error:
        raise UsageFailure(f"{path}, {error}", _SAVE) from None


def parse_sacct(lines: Iterable[str]) -> Iterator[tuple[int, Job]]:
    """Each job's id and row, without its steps. Raises ValueError, whose text starts with the line."""
    header: _Header | None = None
    seen: set[str] = set()
    for number, line in enumerate(lines, 1):
        try:
            if len(line) > MAX_LINE_LENGTH:
                raise ValueError("is longer than the limit of 1 MiB")
            if found := _Header.of(line):  # appended dumps repeat it
                header = found
            elif not header and number > _MAX_TITLE_LINES:
                break
            elif header and (row := header.row(line, seen)):
                seen.update(row[1])
                yield row
        except (ValueError, csv.Error) as error:
            raise ValueError(f"line {number:,}, {error}") from None
    if not header:
        raise ValueError("line 1, is not a header of sacct's that names JobIDRaw, User and Account")


class _Header:
    def __init__(self, names: list[str], delimiter: str) -> None:
        self._names, self._delimiter = names, delimiter
        wanted = ("jobidraw" if "jobidraw" in names else "jobid", "user", "account")
        if missing := [name for name in wanted if name not in names]:
            raise ValueError(f"has no column {missing[0].title()}")
        self._places = [names.index(name) for name in wanted]
        self._free = [place for place, name in enumerate(names) if name in _FREE_TEXT]

    @classmethod
    def of(cls, line: str) -> "_Header | None":
        if "jobid" in (line := line.lower().lstrip("\ufeff")):
            for delimiter in _DELIMITERS:
                names = _fields(line, delimiter)
                if len(names) > 1 and {"jobidraw", "jobid"} & set(names) and {"user", "account"} & set(names):
                    return cls(names, delimiter)
        return None

    def row(self, line: str, seen: set[str]) -> tuple[int, Job] | None:
        """A line's job, or None for a blank line or a step. `seen` holds the names of the lines before."""
        fields = _fields(line, self._delimiter)
        if not any(fields):
            return None
        job_id, user, account = self._wanted(fields)
        if not (found := _JOB_ID.fullmatch(job_id)):
            raise ValueError(f"has {quoted(job_id)} where a job's id belongs")
        # A spreadsheet may save job 101 as `101.0`. That is also a step's id, but sacct gives a step no user.
        if found[3] and not (user and _DECIMAL_ID.fullmatch(job_id)):
            return None
        if found[2]:
            raise ValueError(f"names the job {quoted(job_id)}, whose own id only the column JobIDRaw has")
        # sacct ends every line, but an editor may not. A name that is known, and starts no other, is whole.
        is_open = not line.endswith("\n") and len(fields) - 1 in self._places
        if is_open and [name for name in seen if name.startswith(fields[-1])] != fields[-1:]:
            raise ValueError("has no line end, so it may be cut short (if it is whole, add one)")
        if "\N{REPLACEMENT CHARACTER}" in user + account:
            raise ValueError("has a user or account that is not UTF-8")
        return int(found[1]), Job(sys.intern(user), sys.intern(account))

    def _wanted(self, fields: list[str]) -> list[str]:
        extra = len(fields) - len(self._names)
        if extra < 0 and self._names[-1] == "" and extra == -1:
            raise ValueError("lacks its last delimiter, so it is cut short")
        if extra < 0:
            raise ValueError(f"is cut short, with {len(fields)} of its {len(self._names)} columns")
        if extra and self._free and not any(self._free[0] < at < self._free[-1] for at in self._places):
            return [fields[at + extra * (at > self._free[0])] for at in self._places]
        if extra and (self._free or any(fields[-extra:])):
            raise ValueError(f"has {len(fields)} columns where the header has {len(self._names)}")
        return [fields[at] for at in self._places]


def _fields(line: str, delimiter: str) -> list[str]:
    """Split a line. A spreadsheet quotes as CSV does, but in sacct's own output a quote is plain text."""
    as_csv = delimiter != "|" or (line.startswith('"') and line.rstrip().endswith('"'))
    fields = next(csv.reader([line], delimiter=delimiter), []) if as_csv else line.split("|")
    return [field.strip() for field in fields]
