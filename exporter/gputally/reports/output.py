"""Writes output files, each in the format that its name gives. Either all are written or none is touched."""

import contextlib
import importlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from gputally.common.errors import Failure, UsageFailure, reason
from gputally.common.files import replacing
from gputally.reports.formats import FORMATS, too_many_rows
from gputally.reports.report import Report
from gputally.reports.table import Table

REPORT_FORMATS = tuple(FORMATS)
TABLE_FORMATS = tuple(name for name, traits in FORMATS.items() if traits.holds_a_table)


def check_outputs(paths: Sequence[Path], formats: Sequence[str], *, rows: int = 0) -> None:
    """Fail before the long work on any output that could not be written after it."""
    for path in paths:
        name = format_of(path)
        if name not in formats:
            endings = ", ".join(f".{each}" for each in formats)
            raise UsageFailure(f"The name {path} does not give a format", f"end it in one of {endings}")
        if rows > (FORMATS[name].max_rows or rows):
            raise too_many_rows(name)
        with _explained(path):
            target = _target(path)
            if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
                raise OSError("it is read-only" if target.is_file() else "it is not a plain file")
            tempfile.TemporaryFile(dir=target.parent).close()


def write_report(report: Report, *paths: Path) -> None:
    check_outputs(paths, REPORT_FORMATS, rows=len(report.timeline))
    write_all(paths, lambda path, file: _writer(path).write_report(report, file))


def write_table(table: Table, *paths: Path) -> None:
    check_outputs(paths, TABLE_FORMATS)
    write_all(paths, lambda path, file: _writer(path).write_table(table, file))


def format_of(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def write_all(paths: Sequence[Path], write: Callable[[Path, BinaryIO], None]) -> None:
    with contextlib.ExitStack() as renames:
        for path in paths:
            renames.enter_context(_explained(path))
            target = _target(path)
            file = renames.enter_context(replacing(target))
            if target.exists():  # a report names people, so one that was kept private stays so
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            write(path, file)
            # A full disk must show now, before the first rename.
            file.flush()
            os.fsync(file.fileno())


def _writer(path: Path) -> ModuleType:
    return importlib.import_module(f"gputally.reports.formats.{format_of(path)}")


def _target(path: Path) -> Path:
    """The file to replace: a link's target, so that the link stays."""
    return Path(os.path.realpath(path))


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise Failure(
            f"Cannot write {path} (its folder does not exist)", "make it or name another"
        ) from error
    except OSError as error:
        raise Failure(
            f"Cannot write {path} ({reason(error)})",
            "check its permissions and the disk's free space, or name another file",
        ) from error
