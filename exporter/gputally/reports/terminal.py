"""The summary in a terminal. Outside text is only ever given to rich as `Text`, never as markup."""

import io
import sys
from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table as Grid
from rich.text import Text

from gputally.common.text import printable
from gputally.reports import summary
from gputally.reports.actions import MOST_ACTIONS, Actions, actions_of
from gputally.reports.layers import LAYERS, stack
from gputally.reports.plot import Layer, plot
from gputally.reports.report import Report
from gputally.reports.table import Column, Kind, Table
from gputally.reports.wording import cell_text, clock_format, column_decimals

MOST_ROWS = 15
_NAME_WIDTH, _GAP = 20, 2
# The columns that a narrow terminal drops, in that order.
_LESSER = ("owner_kind", "pool", "used_ratio", "idle_cost", "used_gpu_hours", "dormant_gpu_hours")
_PER_TOKEN = dict.fromkeys(
    ("joules_per_token", "cost_per_million_tokens"), "Figures per token count generated tokens, not prompts."
)
_ESTIMATE = {"estimated_cost": "A client's cost is an estimate: its pool's GPU cost, split by seconds."}
# Free time is grey on both light and dark terminals.
_COLOURS = LAYERS | {"free": "#7D8896"}


def stdout_console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:  # a log or a mail has no edge at which to fold
        console.width = max(console.width, 120)
    return console


def print_report(report: Report, console: Console) -> None:
    print_heading(summary.title(report), report.notice, console)
    facts = summary.provenance(report)
    console.print(Text(printable("   ".join(f"{name}: {facts[name]}" for name in list(facts)[1:])), "dim"))
    if actions := actions_of(report, MOST_ACTIONS):
        _print_actions(actions, console)
    _plot(report, console)
    print_table(summary.states(report), console)
    if (energy := report.totals["energy_kwh"]) is not None:
        console.print(Text(f"Energy: {summary.KeyFigure('', energy, Kind.AMOUNT).text} kWh"))
    hours = ["allocated_gpu_hours", "used_gpu_hours", "idle_gpu_hours", "dormant_gpu_hours"]
    if any(row["unmeasured_gpu_hours"] for row in report.rows["owners"]):
        hours.append("unmeasured_gpu_hours")
    held = (*hours, "used_ratio", "cost", "idle_cost")
    for table in (
        report.table("teams").only("team", *held),
        report.table("owners").only("owner", "owner_kind", *held),
        report.table("months").only("month", *held),
        summary.demand(report),
    ):
        if table.rows:
            print_table(table.without_blank(), console)
    _print_serving(report, console)
    print_warnings(report.warnings, console)


def _print_serving(report: Report, console: Console) -> None:
    served = (
        "generated_tokens",
        "allocated_gpu_hours",
        "cost",
        "joules_per_token",
        "cost_per_million_tokens",
    )
    asked = ("requests", "server_errors")
    for table, notes in (
        (report.table("models").only("model", "pool", *served), _PER_TOKEN),
        (report.table("requests").only("route", "pool", *asked, "p50_seconds", "p95_seconds"), {}),
        (report.table("clients").only("client", "pool", *asked, "seconds", "estimated_cost"), _ESTIMATE),
    ):
        if table.rows:
            print_table(shown := table.without_blank(), console)
            for note in {notes[column.key] for column in shown.columns if column.key in notes}:
                console.print(Text(note, "dim"))


def print_heading(title: str, notice: str, console: Console) -> None:
    console.print(Text(printable(title), "bold"))
    if notice:
        console.print(Text(printable(notice), "bold red"))


def print_warnings(warnings: Sequence[str], console: Console) -> None:
    if warnings:
        console.print()
    for warning in warnings:
        console.print(Text.assemble(("Warning: ", "yellow"), printable(warning)), soft_wrap=True)


def print_notes(notes: Sequence[str], console: Console) -> None:
    if notes:
        console.print(Text("\n" + "\n".join(map(printable, notes))), soft_wrap=True)


def print_table(table: Table, console: Console, most: int = MOST_ROWS) -> None:
    """Print a table with every figure whole. In a narrow terminal names fold, and then lesser columns go."""
    rows = list(table.rows)
    places = column_decimals(table.columns, rows)
    cells = {
        column: [cell_text(row[column.key], column.kind, places.get(column.key, 0)) for row in rows[:most]]
        for column in table.columns
    }
    widths = {column: max(map(cell_len, [*_heading(column), *texts])) for column, texts in cells.items()}

    def excess() -> int:
        least = (width if column.numeric else min(width, _NAME_WIDTH) for column, width in widths.items())
        return sum(least) + _GAP * (len(widths) - 1) - console.width

    for column in sorted(
        (each for each in widths if each.key in _LESSER), key=lambda each: _LESSER.index(each.key)
    ):
        if excess() > 0:
            del widths[column]
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    grid.width = console.width + excess() if excess() > 0 else None
    for column in widths:
        justify: JustifyMethod = "right" if column.numeric else "left"
        grid.add_column(
            Text("\n".join(_heading(column))), justify=justify, no_wrap=column.numeric, overflow="fold"
        )
    for row, *texts in zip(rows, *(cells[column] for column in widths), strict=False):
        grid.add_row(*map(Text, texts), style="bold" if row.get("is_sum") else None)
    console.print()
    console.print(grid, crop=False)
    if len(rows) > most:
        console.print(Text(f"and {len(rows) - most:,} more, which a file (-o) has", "dim"))


def _print_actions(actions: Actions, console: Console) -> None:
    console.print()
    console.print(Text(printable(actions.title), "bold"))
    grid = Grid.grid(padding=(0, _GAP))
    grid.add_column(justify="right", no_wrap=True)
    grid.add_column(overflow="fold")
    for action in actions.listed:
        advice = Text.assemble(action.advice, (action.aside, "dim"))
        grid.add_row(Text(printable(action.worth), "bold"), advice)
    if actions.listed:
        console.print(grid)
    if actions.note:
        console.print(Text(printable(actions.note), "dim"))


def _heading(column: Column) -> list[str]:
    title = printable(column.title)
    return title.rsplit(" ", 1) if column.numeric and len(title) > 9 else [title]


def _plot(report: Report, console: Console) -> None:
    bars = report.timeline.bars(max(min(console.width - 10, 100), 10))
    stacks = [stack(bar) for bar in bars]
    layers = [Layer(state, _COLOURS[state], [each[state] for each in stacks]) for state in LAYERS]
    layers = [layer for layer in layers if any(layer.values)]
    if layers and len(bars) > 1:
        clock = clock_format(report.period, report.step)
        console.print()
        console.print(plot(layers, [f"{bar['start']:{clock}}" for bar in bars], "GPUs", console), crop=True)
