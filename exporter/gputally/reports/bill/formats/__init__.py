"""One module for each of a bill's file formats, with `write_bill(bill, file)`."""

import importlib
from collections.abc import Sequence
from pathlib import Path

from gputally.reports.bill.model import Bill
from gputally.reports.output import check_outputs, format_of, write_all

_ENDINGS = ("xlsx", "html", "csv", "json")
FOCUS_ENDING = ".focus.csv"


def check_bill_outputs(paths: Sequence[Path]) -> None:
    check_outputs(paths, _ENDINGS)


def write_bill(bill: Bill, *paths: Path) -> None:
    check_bill_outputs(paths)
    write_all(paths, lambda path, file: importlib.import_module(_module(path)).write_bill(bill, file))


def _module(path: Path) -> str:
    return f"{__name__}.{'focus' if path.name.lower().endswith(FOCUS_ENDING) else format_of(path)}"
