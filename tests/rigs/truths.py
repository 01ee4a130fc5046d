"""Comparing what was measured with what is known to be true."""

import random
from collections import defaultdict

import pytest

from gputally.query.period import Period
from gputally.usage.measure import measure
from tests.rigs.history import DAY, HOUR, Job, Truth

COLUMNS = {"allocated": "allocated_gpu_hours", "used": "used_gpu_hours", "unmeasured": "unmeasured_gpu_hours"}


def one_day(client, start, *, seconds=DAY, step=900, **options):
    (usage,) = measure(client, Period(start, start + seconds), step=step, **options)
    return usage


def summed(rows, column):
    known = [getattr(row, column) for row in rows if getattr(row, column) is not None]
    return sum(known) if known else None


def hours(usage):
    """Observed, allocated, used and unmeasured."""
    return tuple(summed(usage.totals, column) for column in ("observed_gpu_hours", *COLUMNS.values()))


def by_owner(usage, column="allocated_gpu_hours"):
    rows = defaultdict(list)
    for row in usage.owners:
        rows[row.owner].append(row)
    return {owner: summed(own, column) for owner, own in rows.items()}


def row_at(usage, moment):
    """The timeline's observed, allocated and used GPUs at a moment."""
    piece = next(piece for piece in usage.timeline if piece.start <= moment < piece.start + piece.seconds)
    seconds = piece.observed_gpu_seconds, piece.allocated_gpu_seconds, piece.used_gpu_seconds
    return tuple(None if amount is None else amount / piece.covered_seconds for amount in seconds)


def assert_true(usage, truth, within):
    """Totals and owners are within a share of their truth, and every table adds up to the totals."""
    nothing = truth.allocated * within / 10  # the tolerance where the truth is 0
    assert hours(usage)[0] == pytest.approx(truth.observed, rel=within)
    for name, column in COLUMNS.items():
        whole = summed(usage.totals, column)
        assert whole == pytest.approx(getattr(truth, name), rel=within, abs=nothing), name
        owners = by_owner(usage, column)
        assert sum(owners.values()) == pytest.approx(whole, abs=1e-5), name
        assert summed(usage.timeline, column.replace("hours", "seconds")) / HOUR == pytest.approx(
            whole, abs=1e-5
        )
        for owner in owners | truth.owners:
            true = getattr(truth.owners.get(owner, Truth()), name)
            assert owners.get(owner, 0) == pytest.approx(true, rel=within, abs=0 if true else nothing), (
                owner,
                name,
            )


def jobs_of_all_lengths(start, end, *, seed, kind="user"):
    """On four GPUs: an idle notebook, and jobs of 2-10 hours, of 10-60 minutes and of 20-180 seconds."""
    draw = random.Random(seed)
    jobs = [Job("notebook", 1, start, end, use=0.0, kind=kind)]
    for owner, gpu, lengths, pauses in (
        ("training", 0, (2 * HOUR, 10 * HOUR), (300, 1800)),
        ("batch", 2, (600, 3600), (60, 900)),
        ("tests", 3, (20, 180), (5, 120)),
    ):
        since = start + draw.uniform(*pauses)
        while since < end:
            until = since + draw.uniform(*lengths)
            jobs.append(Job(owner, gpu, since, until, use=draw.randrange(30, 100) / 100, kind=kind))
            since = until + draw.uniform(*pauses)
    return jobs
