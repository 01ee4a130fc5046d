"""Works out the content of the GPU file, the llama.cpp file and a day's row. An unknown figure is None."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from statistics import fmean
from typing import Any

from gputally.common.known import known_sum
from gputally.ledger.gpu.current import MIB, CurrentGpu
from gputally.ledger.llm.samples import BackendStatus
from gputally.series import gpus

Figures = dict[str, float | None]


def _mean_of_nonzero(values: Sequence[float]) -> float:
    """The mean over the servers that have worked. One that has had no request yet reads 0."""
    return fmean([value for value in values if value] or [0])


# How each gauge combines over servers. All others add up.
_COMBINE: dict[str, Callable[[Sequence[float]], float]] = {
    "prompt_tokens_seconds": _mean_of_nonzero,
    "predicted_tokens_seconds": _mean_of_nonzero,
    "n_busy_slots_per_decode": _mean_of_nonzero,
    "kv_cache_usage_ratio": fmean,
    "n_tokens_max": max,
}
_LARGEST = 1e18  # so that sums stay finite


def iso_time(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds")


def gpu_stats(cards: Sequence[CurrentGpu], now: float) -> dict[str, Any]:
    described = [
        {
            "index": card.number,
            "name": card.name,
            "util_gpu": card.whole(gpus.GPU_UTILIZATION, 0.01),
            "util_mem": card.whole(gpus.GPU_MEMORY_ACTIVITY, 0.01),
            "mem_used_mib": card.whole(gpus.GPU_MEMORY_USED, MIB),
            "mem_total_mib": card.whole(gpus.GPU_MEMORY_CAPACITY, MIB),
            "temp_c": card.whole(gpus.GPU_TEMPERATURE),
            "power_w": _rounded(card.read(gpus.GPU_POWER)),
            "power_limit_w": _rounded(card.read(gpus.GPU_POWER_LIMIT)),
            "clock_sm_mhz": card.whole(gpus.GPU_SM_CLOCK, 1e6),
        }
        for card in cards
    ]
    return {"ts": iso_time(now), "gpus": described}


def llama_series(up: Sequence[BackendStatus], totals: Mapping[str, float]) -> Figures:
    """llama.cpp's own series for the whole pool: the gauges of the servers that are up, and `totals`."""
    gauges: dict[str, list[float]] = {}
    for model in (model for backend in up for model in backend.reading.models):
        for name, value in model.raw.items():
            if not name.endswith("_total") and math.isfinite(value) and abs(value) < _LARGEST:
                gauges.setdefault(name, []).append(value)
    combined = {name: _COMBINE.get(name, sum)(values) for name, values in gauges.items()}
    return {name: _rounded(value) for name, value in sorted((combined | dict(totals)).items())}


def pool_figures(up: Sequence[BackendStatus]) -> Figures:
    generated = _total([backend.generated_rate for backend in up])
    running = _total([model.running for backend in up for model in backend.reading.models])
    per_slot = None if generated is None or running is None else generated / running if running else 0
    return {
        "gen_rate_current": _rounded(generated),
        "prompt_rate_current": _rounded(_total([backend.prompt_rate for backend in up])),
        "gen_rate_per_slot": _rounded(per_slot),
        "backend_count": len(up),
    }


def llama_text(series: Figures, pool: Figures) -> str:
    return "".join((*_lines("llamacpp", series), *_lines("bonsai", pool)))


def day_row(series: Figures, pool: Figures, cards: Sequence[CurrentGpu], now: float) -> dict[str, Any]:
    row: dict[str, Any] = {
        "ts": iso_time(now),
        **{name: value for name, value in series.items() if name != "ts"},
    }
    row |= {name: pool[name] for name in ("backend_count", "gen_rate_current", "prompt_rate_current")}
    for card in cards:
        row[f"gpu{card.number}_util"] = card.whole(gpus.GPU_UTILIZATION, 0.01)
        row[f"gpu{card.number}_mem_used_mib"] = card.whole(gpus.GPU_MEMORY_USED, MIB)
    return row


def _lines(prefix: str, figures: Figures) -> Iterable[str]:
    return (f"{prefix}:{name} {value:.15g}\n" for name, value in figures.items() if value is not None)


def _total(rates: Sequence[float | None]) -> float | None:
    """The sum of the known values. It is 0 with no servers, and None if there are some and none is known."""
    return known_sum(rates) if rates else 0


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 3)
