"""Lays boxes out for a terminal of any width. Whatever an exporter sends stays plain text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Group, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from gputally.common.text import printable
from gputally.expose.status.figures import UNKNOWN, amount, figure, gib, span
from gputally.expose.status.view import BoxView, GpuView, HolderView, Totals

MAX_HOLDERS = 8  # lines for one GPU
_WIDE, _MEDIUM, _NARROW = 120, 90, 60  # columns of the terminal, from which more is shown
_BAR = 10
_STYLES = {"used": "green", "idle": "yellow", "unmeasured": "magenta", "free": "dim", "down": "red"}
_LEVELS = {"failed": "red", "warning": "yellow"}


def summary(boxes: Sequence[BoxView]) -> Text:
    gpus = [gpu for box in boxes for gpu in box.gpus]
    totals, parts = Totals.of(gpus), []
    if silent := sum(not box.up for box in boxes):
        parts.append(Text(f"{silent} of {len(boxes)} boxes unknown" if boxes[1:] else "No answer", "red"))
    if totals.held is not None:
        parts.append(Text(f"{amount(totals.held)} of {amount(totals.gpus - totals.unknown)} GPUs held"))
    if totals.unknown:
        parts.append(Text(f"{amount(totals.unknown)} GPU{'s' * (totals.unknown != 1)} unknown", "red"))
    if totals.idle is not None:
        parts.append(Text(f"{amount(totals.idle)} idle"))
    parts += (_plain(cost) for cost in _costs([gpu for gpu in gpus if gpu.held]))
    return Text(" · ", "bold").join(parts)


def details(boxes: Sequence[BoxView], width: int) -> RenderableType:
    return Group(*(part for box in boxes for part in _box(box, width)))


def _costs(held: Sequence[GpuView]) -> Iterator[str]:
    by_currency = defaultdict(list)
    for gpu in held:
        if gpu.price_per_hour is not None:
            by_currency[gpu.currency].append((gpu.price_per_hour, gpu.idle))
    for currency, prices in by_currency.items():
        whole, idle = sum(price for price, _ in prices), sum(price for price, idle in prices if idle)
        yield f"{whole:,.2f} {currency}/h held ({idle:,.2f} idle)"
    if by_currency and (unpriced := sum(gpu.price_per_hour is None for gpu in held)):
        yield f"{unpriced} with no price"


def _box(box: BoxView, width: int) -> Iterator[RenderableType]:
    yield Text()
    heading = [box.name, *(address for address in box.instances if address != box.name)]
    models = list(dict.fromkeys(gpu.model for gpu in box.gpus))
    yield Text("  ").join([_plain(heading[0], "bold"), *(_plain(one, "dim") for one in heading[1:] + models)])
    for problem in box.problems:
        text = f"{problem.subject}: {problem.text}" if problem.subject else problem.text
        yield _plain(text, _LEVELS.get(problem.level, "")) + _plain(problem.fix and f"; {problem.fix}", "dim")
    if box.gpus:
        yield _gpus(box.gpus, width, several_models=len(models) > 1)
    elif box.up:
        yield Text("No GPU.", "dim")
    if box.servers:
        yield _servers(box, width)
    for pool in box.requests:
        counts = f"{pool.requests:,.0f} requests in {span(pool.seconds)}, {pool.client_errors:,.0f} 4xx, "
        errors = Text(f"{pool.server_errors:,.0f} 5xx", "red" if pool.server_errors else "")
        yield _plain(f"Pool {pool.pool}: {counts}") + errors


def _gpus(gpus: Sequence[GpuView], width: int, *, several_models: bool) -> Table:
    rows = []
    for gpu in gpus:
        style = _STYLES.get(gpu.state, "")
        memory = figure(gib(gpu.memory_bytes), ".1f" if width >= _NARROW else ".0f")
        row = {
            "GPU": _plain(gpu.number),
            "Model": _plain(gpu.model),
            "": _bar(gpu.utilization, style),
            "Use": Text(figure(gpu.utilization, ".0%"), style),
            "GiB": Text(f"{memory}/{figure(gib(gpu.capacity_bytes))}" if gpu.up else UNKNOWN),
            "°C": Text(figure(gpu.celsius)),
            "W": Text(figure(gpu.watts)),
            "Cost/h": Text(figure(gpu.price_per_hour, ",.2f"), "" if gpu.held else "dim"),
        }
        for holder, idle in _holder_lines(gpu):
            rows.append(row | {"Idle": Text(idle, "yellow"), "Held by": holder})
            row = {}
    hidden = {
        "Model": width < _WIDE or not several_models,
        "": width < _MEDIUM,
        "°C": width < _MEDIUM,
        "W": width < _MEDIUM,
        "Cost/h": all(gpu.price_per_hour is None for gpu in gpus),
    }
    names = [name for name in rows[0] if not hidden.get(name)]
    return _table(rows, names, left={"Model", "", "Held by"}, flexible={"Held by"})


def _holder_lines(gpu: GpuView) -> Iterator[tuple[Text, str]]:
    """The lines of a GPU's "Held by" column, each with its time idle."""
    if not gpu.holders:
        word = {"free": "nobody", "down": "does not answer"}.get(gpu.state, "cannot be seen")
        yield Text(word, "dim" if gpu.up else "red"), ""
    for holder in gpu.holders[:MAX_HOLDERS]:
        name = _plain(holder.name)
        name.stylize("bold", 0, len(holder.owner))
        yield name, _idle(holder)
    if more := gpu.holders[MAX_HOLDERS:]:
        yield Text(f"and {len(more)} more", "dim"), ""
    if gpu.serves:
        yield _plain(f"serves {', '.join(gpu.serves)}", "cyan"), ""
    if gpu.troubles:
        yield _plain(", ".join(gpu.troubles), "red"), ""


def _idle(holder: HolderView) -> str:
    if holder.quiet_seconds is None:
        return UNKNOWN
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    counts = ((int(holder.quiet_seconds // seconds), unit) for unit, seconds in units.items())
    return next((f"{count}{unit}" for count, unit in counts if count >= 2), "0s") if holder.idle else ""


def _bar(utilization: float | None, style: str) -> Text:
    if utilization is None:
        return Text()
    full = round(_BAR * min(max(utilization, 0), 1))
    return Text("━" * full, style) + Text("─" * (_BAR - full), "dim")


def _servers(box: BoxView, width: int) -> Table:
    rows = [
        {
            "Server": _plain(server.name),
            "Pool": _plain(server.pool),
            "State": _plain(server.state, "red" if server.state in ("down", "unauthorized") else ""),
            "Run": Text(figure(server.running)),
            "Wait": Text(figure(server.waiting)),
            "Tok/s": Text(figure(server.tokens_per_second)),
            "Models": _plain(", ".join(server.models)),
        }
        for server in box.servers
    ]
    hidden = {"Pool": width < _MEDIUM, "Run": width < _NARROW, "Wait": width < _NARROW}
    names = [name for name in rows[0] if not hidden.get(name)]
    return _table(rows, names, left={"Server", "Pool", "State", "Models"}, flexible={"Models"})


def _table(
    rows: Sequence[dict[str, Text]], names: Sequence[str], left: set[str], flexible: set[str]
) -> Table:
    """The `flexible` columns take what room is left, so that no figure is cut short."""
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), expand=True, header_style="dim")
    for name in names:
        justify: JustifyMethod = "left" if name in left else "right"
        table.add_column(
            name,
            justify=justify,
            no_wrap=True,
            ratio=name in flexible or None,
            max_width=None if name in flexible else 28,
        )
    for row in rows:
        table.add_row(*(row.get(name, "") for name in names))
    return table


def _plain(text: str, style: str = "") -> Text:
    return Text(printable(text[:1000]), style)
