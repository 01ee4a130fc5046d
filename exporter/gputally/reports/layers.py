"""The states as charts stack them, with idle time in two parts."""

from gputally.common import palette
from gputally.reports.table import Row

# Each with its colour, from the bottom or the left.
LAYERS = {
    "used": palette.USED,
    "idle": palette.IDLE,
    "dormant": palette.DORMANT,
    "unmeasured": palette.UNMEASURED,
    "free": palette.FREE,
}


def stack(row: Row, ending: str = "") -> dict[str, float | None]:
    """The row's figure for each layer, whose key has that `ending`. Idle is left without its dormant part."""
    parts = {state: row.get(state + ending) for state in LAYERS}
    if parts["idle"] and parts["dormant"]:
        parts["idle"] = max(round(parts["idle"] - parts["dormant"], 9), 0.0)
    return parts


def label(state: str) -> str:
    return "Idle and dormant" if state == "dormant" else state.capitalize()
