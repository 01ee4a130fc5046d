"""Parses the files that Slurm prologs write for other exporters, one for each assigned GPU."""

import re
from typing import NamedTuple

from gputally.sources.small_files import parse_json, whole_number

FILE_NAME = re.compile(r"[0-9]{1,4}(?:\.[0-9]{1,4})?|(?:GPU|MIG)-[0-9A-Za-z-]+")
_JOB_ID = re.compile(r"[0-9]{1,10}(?:[_+][0-9]{1,10})?")


class PrologJob(NamedTuple):
    id: str
    user: int | str | None = None  # a uid or a name


def parse_prolog_file(text: str) -> list[PrologJob]:
    """Parse `JOB` lines (dcgm-exporter), `JOB UID` (Jobstats), or the prolog's variables as JSON (AMD)."""
    if text.lstrip().startswith("{"):
        variables = parse_json(text, dict[str, object]) or {}
        user = variables.get("SLURM_JOB_USER") or variables.get("SLURM_JOB_UID", "")
        rows = [[str(variables.get("SLURM_JOB_ID")), str(user)]]
    else:
        rows = [line.split() for line in text.splitlines()]
    return [
        PrologJob(row[0], _user(row[1]) if len(row) > 1 else None)
        for row in rows
        if row and _JOB_ID.fullmatch(row[0]) and row[0].strip("0")  # some epilogs write job 0
    ]


def _user(word: str) -> int | str | None:
    uid = whole_number(word)
    return (word or None) if uid is None else uid
