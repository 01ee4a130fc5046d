"""What `gputally jobs` prints."""

import datetime
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import click
import msgspec
from rich import box
from rich.console import Console, Group, JustifyMethod, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from gputally.common.errors import Failure, UsageFailure
from gputally.common.values import quoted
from gputally.config.jobs import JobsConfig
from gputally.series import clean_label
from gputally.sources.jobs.progress import STATES, Run, assess
from gputally.sources.jobs.reader import CallFailed, RunReader

WATCH_SECONDS = 10.0
DESCRIBED_RUNS = 50  # older ones are listed by id alone

_WIDTH_FOR_ALL = 115
_UNKNOWN = "?"
_COLOURS = {"done": "green", "stale": "yellow", "unknown": "yellow", "error": "red"}


class _View(NamedTuple):
    data: object
    picture: RenderableType


def show(config: JobsConfig, run_id: str | None, *, watch: bool, as_json: bool) -> None:
    reader, console = RunReader(config), Console(highlight=False)

    def look() -> _View:
        with reader.one_pass():
            return (
                _one_run(reader, run_id, config.stale_after, console.width) if run_id else _all_runs(reader)
            )

    def write(view: _View) -> None:
        if as_json:
            click.echo(msgspec.json.encode(view.data))
        else:
            console.print(view.picture)

    if not watch:
        write(look())
        return
    with suppress(KeyboardInterrupt):
        if console.is_terminal and not as_json:
            with Live(console=console, auto_refresh=False) as live:
                for view in _watched(look, reader):
                    live.update(view.picture, refresh=True)
        else:
            for view in _watched(look, reader):
                write(view)


def _watched(look: Callable[[], _View], reader: RunReader) -> Iterator[_View]:
    """Yield a view every few seconds. Only the first may raise: a later failure is shown as a view."""
    yield look()
    while True:
        time.sleep(max(WATCH_SECONDS, reader.pause))
        try:
            yield look()
        except Failure as failure:
            yield _View({"problems": [str(failure)]}, Text(str(failure), "yellow"))


def _all_runs(reader: RunReader) -> _View:
    run_ids, problems = reader.run_ids(), []
    try:
        manifests = reader.manifests(run_ids[:DESCRIBED_RUNS])
    except CallFailed as failed:
        manifests, problems = {}, [failed.problem]
    runs, table = [], _table("Run", "Started (UTC)", ">Shards", ">Rows", "Flavor", "Model")
    for run_id in run_ids:
        manifest = manifests.get(run_id)
        fields = ("started_at", "num_shards", "rows_total", "flavor", "model")
        started, shards, rows, flavor, model = values = [getattr(manifest, name, None) for name in fields]
        runs.append({"run_id": run_id, **dict(zip(fields, values, strict=True))})
        when = f"{datetime.datetime.fromtimestamp(started, datetime.UTC):%Y-%m-%d %H:%M}" if started else None
        cells = (when, _number(shards), _number(rows), flavor, model) if manifest else ()
        table.add_row(*map(_text, (run_id, *cells)))
    picture = table if runs else Text(f"{reader.bucket} holds no run yet.")
    return _View({"runs": runs, "problems": problems}, Group(picture, *_problem_lines(problems)))


def _one_run(reader: RunReader, run_id: str, stale_after: float, width: int) -> _View:
    if "/" in run_id or not run_id.strip("."):
        raise UsageFailure(f"{quoted(run_id)} is not a run's id", "`gputally jobs` lists them")
    now = time.time()
    run = assess(reading := reader.read([run_id])[0], now, stale_after)
    if not reading.manifest and not run.workers:
        # This raises the bucket's own error, which must not pass for a run that does not exist.
        if run_id not in reader.run_ids():
            raise Failure(f"{reader.bucket} has no run {quoted(run_id)}", "`gputally jobs` lists them")
        raise Failure(f"Nothing of {quoted(run_id)} can be read, since {run.problems[0]}", "try again later")
    return _View(run, Group(_summary(run), "", _workers(run, now, width), *_problem_lines(run.problems)))


def _summary(run: Run) -> Table:
    rows = f"{_number(run.rows_done)} of {_number(run.rows_total)}"
    if run.rows_done is not None and run.rows_total:
        rows += f" ({100 * run.rows_done // run.rows_total}%)"
    elif run.rows_done is None and (known := sum(worker.rows_done or 0 for worker in run.workers)):
        rows = f"at least {known:,} of {_number(run.rows_total)}"
    states = Counter(worker.state for worker in run.workers)
    lines = {
        "Run": run.run_id,
        "Rows": f"{rows}, {_number(run.rows_per_sec)} a second",
        "Tokens": _UNKNOWN if run.tokens_done_est is None else f"~{run.tokens_done_est:,}",
        "GPU use": _percent(run.gpu_util),
        "Cost": f"{_dollars(run.cost_usd)} of a ceiling of {_dollars(run.cost_ceiling_usd)}",
        "ETA": _span(run.eta_secs),
        "Workers": ", ".join(f"{states[state]} {state}" for state in STATES if states[state]),
    }
    if closing := run.consolidator:
        lines["Consolidator"] = f"{closing.stage}, {_dollars(closing.cost_usd)} (job {closing.job_id})"
    grid = Table.grid(padding=(0, 2))
    for name, text in lines.items():
        grid.add_row(Text(name, "bold"), _text(text))
    return grid


def _workers(run: Run, now: float, width: int) -> Table:
    titles = [">Rank", "State", "Stage", ">Tries", ">Rows", ">Rows/s", ">GPU", ">Cost", ">Silent", "Job"]
    if width < _WIDTH_FOR_ALL:
        titles = [title for title in titles if title not in ("Stage", "Job")]
    table = _table(*titles)
    for worker in run.workers:
        # A figure that such a worker does not have is blank, not unknown.
        idle = worker.state in ("unstarted", "done", "error")
        quiet = worker.state in ("unstarted", "starting")
        cells: dict[str, RenderableType] = {
            "Rank": str(worker.rank),
            "State": Text(worker.state, _COLOURS.get(worker.state, "")),
            "Stage": "" if worker.attempts == 0 else _text(worker.stage),
            "Tries": _number(worker.attempts),
            "Rows": "0" if quiet else f"{_number(worker.rows_done)}/{_number(worker.rows_total)}",
            "Rows/s": _number(worker.rows_per_sec) if worker.state in ("running", "unknown") else "",
            "GPU": "" if idle else _percent(worker.gpu_util),
            "Cost": _dollars(worker.cost_usd),
            "Silent": "" if idle or worker.updated_at is None else _span(max(0, now - worker.updated_at)),
            "Job": _text(worker.job_id or ""),
        }
        table.add_row(*(cells[title.lstrip(">")] for title in titles))
    return table


def _table(*titles: str) -> Table:
    """An empty table. A title that starts with > makes a right-aligned column."""
    table = Table(box=box.SIMPLE, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in titles:
        justify: JustifyMethod = "right" if title.startswith(">") else "left"
        table.add_column(title.lstrip(">"), justify=justify, no_wrap=title != "Model")
    return table


def _problem_lines(problems: Iterable[str]) -> Iterator[Text]:
    return (Text(f"Not all is known: {clean_label(problem)}.", "yellow") for problem in problems)


def _text(text: str | None) -> Text:
    """The Hub's text, made safe from markup and terminal codes."""
    return Text(_UNKNOWN if text is None else clean_label(text))


def _number(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:,.1f}" if value % 1 and value < 10 else f"{value:,.0f}"


def _percent(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:.0f}%"


def _dollars(value: float | None) -> str:
    return _UNKNOWN if value is None else f"~${value:,.2f}"


def _span(seconds: float | None) -> str:
    if seconds is None or not seconds < 1e9:
        return _UNKNOWN
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
