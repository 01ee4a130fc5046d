"""A report, and any bill, as a short message. What needs doing comes first, as some services cut it short."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from gputally.common.text import printable, shortened
from gputally.reports import summary
from gputally.reports.actions import actions_of
from gputally.reports.bill.model import Bill
from gputally.reports.bill.money import Currency
from gputally.reports.report import Report
from gputally.reports.table import Kind
from gputally.reports.wording import cell_text
from gputally.stack.notify.delivery import Message

TOP_SAVINGS = TOP_OWNERS = MAX_MESSAGE_WARNINGS = 3
MAX_TEAMS = 10
MAX_NAME_LENGTH = 60
MAX_LINE_LENGTH = 300


class PassedBudget(NamedTuple):
    team: str
    span: str  # such as `November 2026 up to 2026-11-12`
    amount: Decimal
    budget: Decimal
    currency: Currency


def summary_message(report: Report, bill: Bill | None, passed: Sequence[PassedBudget], site: str) -> Message:
    warnings = list(dict.fromkeys([*(bill.warnings if bill else ()), *report.warnings]))
    paragraphs = [
        [report.notice] if report.notice else [],
        _listed("Over budget:", [_budget(one) for one in passed], MAX_TEAMS),
        list(_bill(bill)) if bill else [],
        list(_figures(report)),
        list(_savings(report)),
        list(_owners(report)),
        _listed("Warnings:", warnings, MAX_MESSAGE_WARNINGS),
    ]
    body = "\n\n".join("\n".join(map(_line, lines)) for lines in paragraphs if lines)
    title = summary.title(report).replace("GPU usage", "GPU bill" if bill else "GPU usage", 1)
    return Message(f"{title} ({site})" if site else title, body, "warning" if passed else "info")


def _budget(passed: PassedBudget) -> str:
    amount, budget = map(passed.currency.text, (passed.amount, passed.budget))
    return f"{_name(passed.team)}: {amount} in {passed.span}, against {budget}"


def _bill(bill: Bill) -> Iterable[str]:
    text, heading = bill.currency.text, f"Bill: {bill.currency.text(bill.total)}"
    if bill.previous_amounts is not None:
        heading += f" (the month before: {text(bill.currency.total(bill.previous_amounts.values()))})"
    amounts = sorted(bill.amounts().items(), key=lambda pair: (-pair[1], pair[0]))
    teams = [f"{_name(team)}: {text(amount)}" for team, amount in amounts]
    return _listed(heading, teams, MAX_TEAMS) if teams[1:] else [heading]


def _figures(report: Report) -> Iterator[str]:
    yield from (f"{figure.label}: {figure.text}" for figure in summary.key_figures(report))
    if coverage := summary.provenance(report).get("Coverage"):
        yield f"Coverage: {coverage}"


def _savings(report: Report) -> Iterable[str]:
    if not (actions := actions_of(report, TOP_SAVINGS)):
        return []
    lines = [f"{one.worth}{one.aside}: {one.advice}" for one in actions.listed]
    return _listed(actions.title, lines, TOP_SAVINGS) or [f"{actions.title}."]


def _owners(report: Report) -> Iterable[str]:
    lines = [
        f"{_name(row['owner'])}: {cell_text(row['allocated_gpu_hours'], Kind.AMOUNT)} GPU-hours"
        + ("" if row["used_ratio"] is None else f", {cell_text(row['used_ratio'], Kind.RATIO)} used")
        for row in summary.largest_owners(report)[:TOP_OWNERS]
    ]
    return _listed("Who held the most:", lines, TOP_OWNERS)


def _listed(heading: str, lines: Sequence[str], most: int) -> list[str]:
    shown = [*lines[:most], *([f"And {len(lines) - most:,} more."] if lines[most:] else [])]
    return [heading, *(f"\N{BULLET} {line}" for line in shown)] if lines else []


def _name(text: str) -> str:
    return shortened(text, MAX_NAME_LENGTH)


def _line(text: str) -> str:
    return printable(shortened(text, MAX_LINE_LENGTH))
