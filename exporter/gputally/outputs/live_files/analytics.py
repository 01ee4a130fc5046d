"""Builds analytics.json: the successful POSTs under /v1/, over windows that are exact to the second."""

import heapq
import math
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import repeat
from statistics import fmean
from typing import Any

import msgspec

from gputally.outputs.live_files.figures import iso_time
from gputally.sources.nginx.requests import Requests, number

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
LATENCY_SECONDS = 300
MAX_LATENCY_SAMPLES = 20_000  # past this, the latest are kept


class Hour(msgspec.Struct, frozen=True, array_like=True):
    """One hour's requests."""

    start: int  # Unix time
    requests: int
    by_second: bytes  # 3,600 counts, compressed

    def seconds(self) -> "array[int]":
        return array("I", zlib.decompress(self.by_second))


class Counts(msgspec.Struct, frozen=True):
    """The analytics' state, saved between runs."""

    total: int = 0
    hours: tuple[Hour, ...] = ()  # in order
    latencies: tuple[tuple[int, float], ...] = ()  # each request's Unix time and its seconds


class Analytics:
    """Accumulates requests into `counts`."""

    def __init__(self, counts: Counts | None) -> None:
        self.counts = counts or Counts()
        self._new: Counter[int] = Counter()
        self._new_latencies: list[tuple[int, float]] = []

    def add(self, requests: Requests, now: float) -> None:
        """Take in requests. They show in `counts` after the next `settle`."""
        counted = {key for key in set(requests.keys()) if _is_counted(*requests.describe(key))}
        times, durations = requests.times or repeat(""), requests.seconds or repeat(None)
        for key, text, seconds in zip(requests.keys(), times, durations, strict=False):
            if key in counted:
                second = _unix_time(text[:40]) or int(now)
                self._new[second] += 1
                if seconds is not None and now - LATENCY_SECONDS < second < now + HOUR:
                    self._new_latencies.append((second, seconds))

    def settle(self, now: float) -> None:
        """Move the added requests into `counts`, and drop those over a week old."""
        if not self._new:
            return
        hours = {hour.start: hour for hour in self.counts.hours if hour.start + HOUR > now - WEEK}
        changed: dict[int, array[int]] = {}
        for second, count in self._new.items():
            if now - WEEK < second < now + DAY:
                start = second - second % HOUR
                if start not in changed:
                    changed[start] = hours[start].seconds() if start in hours else array("I", [0]) * HOUR
                changed[start][second - start] += count
        hours |= {
            start: Hour(start, sum(each), zlib.compress(each.tobytes())) for start, each in changed.items()
        }
        recent = (pair for pair in self.counts.latencies if pair[0] > now - LATENCY_SECONDS)
        latencies = heapq.nlargest(
            MAX_LATENCY_SAMPLES, (*self._new_latencies, *recent), key=lambda pair: pair[0]
        )
        in_order = tuple(hours[start] for start in sorted(hours))
        self.counts = Counts(self.counts.total + self._new.total(), in_order, tuple(latencies))
        self._new, self._new_latencies = Counter(), []


def summarise(counts: Counts | None, now: float) -> dict[str, Any]:
    """The content of analytics.json.

    `counts` is None if no log could be read, and then the totals are null.
    """
    by_hour = dict(_window(counts or Counts(), now, DAY))
    by_day: Counter[int] = Counter()
    for start, requests in _window(counts or Counts(), now, WEEK):
        by_day[start - start % DAY] += requests
    totals = {"24h": sum(by_hour.values()), "7d": by_day.total(), "total": counts and counts.total}
    return {
        "updated_at": iso_time(now),
        **{
            f"summary_{name}": {"requests": total if counts else None, "unique_users": 0}
            for name, total in totals.items()
        },
        "requests_by_hour": [
            {"hour": iso_time(start)[:16], "requests": each} for start, each in by_hour.items()
        ],
        "requests_by_day": [
            {"day": iso_time(start)[:10], "requests": each} for start, each in by_day.items()
        ],
        "top_users": [],
        "latency_5m": _latency(counts or Counts(), now),
    }


def _is_counted(method: str, path: str, status: str) -> bool:
    return method == "POST" and path.startswith("/v1/") and len(status) == 3 and status.startswith("2")


def _window(counts: Counts, now: float, length: int) -> Iterator[tuple[int, int]]:
    """Each hour's requests within the `length` whole seconds that end with this one."""
    end = int(now) + 1
    for hour in counts.hours:
        first, last = max(0, end - length - hour.start), min(HOUR, end - hour.start)
        if first < last:
            requests = hour.requests if last - first == HOUR else sum(hour.seconds()[first:last])
            if requests:
                yield hour.start, requests


def _latency(counts: Counts, now: float) -> dict[str, float | None]:
    times = sorted(1000 * taken for second, taken in counts.latencies if 0 <= now - second < LATENCY_SECONDS)

    def percentile(share: int) -> float | None:
        return round(times[math.ceil(len(times) * share / 100) - 1], 1) if times else None

    return {
        "avg_ms": round(fmean(times), 1) if times else None,
        "p50_ms": percentile(50),
        "p90_ms": percentile(90),
        "sample_count": len(times),
    }


@lru_cache(64)
def _unix_time(text: str) -> int | None:
    """Parse $time_iso8601, $time_local or $msec. A time with no zone is UTC."""
    try:
        if text[2:3] == "/":
            return int(datetime.strptime(text, "%d/%b/%Y:%H:%M:%S %z").timestamp())
        if text[4:5] != "-":
            return int(number(text) or 0)
        moment = datetime.fromisoformat(text)
        return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except ValueError:
        return None
