"""The savings as a report opens with them: the few things to do, and what each is worth."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gputally.common.known import known_sum
from gputally.common.text import printable, shortened
from gputally.reports.report import Report
from gputally.reports.table import USUAL_PLACES, Kind, Row
from gputally.reports.wording import cell_text, short_number

MOST_ACTIONS = 5  # that a report opens with
_HOURS = "GPU-hours"
_MANY_HOURS = 24


class Action(NamedTuple):
    amount: float
    places: int
    unit: str  # the currency, or GPU-hours where they have no price
    advice: str
    whose: str

    @property
    def worth(self) -> str:
        return f"{cell_text(self.amount, Kind.AMOUNT, self.places)} {self.unit}"

    @property
    def aside(self) -> str:
        """Whose it is, in brackets, to follow the advice."""
        return f" ({self.whose})" if self.whose else ""


class Actions(NamedTuple):
    title: str
    listed: list[Action]
    note: str


def actions_of(report: Report, most: int) -> Actions | None:
    """The `most` largest savings as things to do. None where the data cannot show what is dormant."""
    rows = report.rows["savings"]
    if report.totals["dormant_gpu_hours"] is None:
        return None
    title = (
        f"What to do: {_worth(rows, report)} could have been saved"
        if rows
        else "No workload has much to save"
    )
    largest = max(map(_amount, rows[:most]), default=0.0)
    listed = [
        Action(
            _amount(row),
            _places(_amount(row), largest, USUAL_PLACES if row["saving"] is None else report.money_places),
            _HOURS if row["saving"] is None else printable(report.currency or ""),
            printable(row["advice"]),
            _whose(row),
        )
        for row in rows[:most]
    ]
    return Actions(title, listed, " ".join(_notes(report, rows[most:])))


def _amount(row: Row) -> float:
    return float(row["gpu_hours"] if row["saving"] is None else row["saving"])


def _places(amount: float, largest: float, usual: int) -> int:
    """An amount's decimals: none in a list that has a large one, unless it would then read as 0."""
    if amount < 1:
        return max(usual, USUAL_PLACES)
    return 0 if largest >= 100 else usual


def _whose(row: Row) -> str:
    names = {"owner": row["workload"] and row["owner"], "team": row["team"]}
    return printable(", ".join(f"{kind} {shortened(name, 60)}" for kind, name in names.items() if name))


def _worth(rows: Sequence[Row], report: Report) -> str:
    """`1,204 USD`, `37 GPU-hours` where they have no price, or both."""
    parts = []
    if (saving := known_sum(row["saving"] for row in rows)) is not None:
        parts.append(f"{saving:,.{_places(saving, saving, report.money_places)}f} {report.currency}")
    if hours := sum(row["gpu_hours"] for row in rows if row["saving"] is None):
        parts.append(f"{short_number(hours)} {_HOURS}")
    return " and ".join(parts)


def _notes(report: Report, further: Sequence[Row]) -> Iterator[str]:
    if further:
        yield f"The table of savings has {len(further):,} more, worth {_worth(further, report)}."
    if count := report.small_savings["findings"]:
        findings = "1 smaller finding is" if count == 1 else f"{count:,} smaller findings are"
        yield f"{findings} left out, worth {_worth([report.small_savings], report)}."
        if report.small_savings["gpu_hours"] > max(
            sum(row["gpu_hours"] for row in report.rows["savings"]), _MANY_HOURS
        ):
            yield "Most of the waste is in small jobs: the owners' dormant hours show whose."
    if report.unjudged_gpu_hours >= 1:
        hours = short_number(report.unjudged_gpu_hours)
        yield f"For {hours} idle {_HOURS} the data cannot show what was dormant."
