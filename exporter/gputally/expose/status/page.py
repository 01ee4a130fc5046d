"""The status page: what is wrong, then each box's GPUs, servers and requests."""

import base64
import datetime
import functools
import hashlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl
from zoneinfo import ZoneInfo

import jinja2

from gputally import __version__
from gputally.collectors import Context
from gputally.common.pages import page_templates
from gputally.common.text import shortened
from gputally.common.this_user import this_user
from gputally.expose.runner import Health
from gputally.expose.status import figures
from gputally.expose.status.view import BoxView, OtherBoxes, Problem, Totals, each_gpu_once
from gputally.expose.web.routes import Link
from gputally.expose.web.server import HttpResponse

# These bound the page's size. What is left out is counted, and each box has a page of its own.
MAX_GPU_ROWS = 256  # a larger fleet has a row for each box instead
MAX_BOX_ROWS = 200  # on one page
MAX_HOLDER_LINES = 1024  # shared evenly by the GPUs on a page
MAX_ROWS = 200  # of servers, of pools, and of one collector's findings
MAX_PROBLEMS = 100
MAX_TEXT = 500  # characters of a name or a finding
MAX_LINKS = 6

_FOLDER = Path(__file__).parent
_SCRIPT = (_FOLDER / "refresh.js").read_text()
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; script-src 'sha256-{_SCRIPT_HASH}'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)


class _Choice(NamedTuple):
    """The boxes that one request is shown."""

    boxes: Sequence[BoxView]
    briefly: bool = False
    page: int = 1
    pages: int = 1


def status_page(
    context: Context,
    own: BoxView,
    healths: Sequence[Health],
    reports: Sequence[Link] | None,
    query: str,
) -> HttpResponse:
    """Render the page. `reports` is None where there is no /reports/. `query` may have `box` and `page`."""
    others: OtherBoxes = getattr(context.collectors.get("boxes"), "others", OtherBoxes)()
    boxes = each_gpu_once([own, *others.boxes])
    if len(boxes) > 1 and not (own.gpus or own.servers or own.requests):
        del boxes[0]  # this host only serves the page
    parameters = dict(parse_qsl(query))
    name = parameters.get("box")
    counted = [box for box in boxes if name in (None, box.name)]
    choice = _choose(counted, parameters.get("page", ""))
    rows = sum(len(box.gpus) + bool(box.holders) for box in choice.boxes)
    now = datetime.datetime.now(ZoneInfo(context.config.report.timezone))
    page = _template().render(
        own=own,
        problems=[*own.problems, *(_silent_gpus(boxes, own) if others.at else ()), *_ailing_gpus(boxes)],
        user=this_user(),
        version=__version__,
        clock=f"{now:%Y-%m-%d %H:%M:%S %Z}",
        notice=context.config.report.notice,
        narrowed_to=name,
        totals=Totals.of([gpu for box in counted for gpu in box.gpus]),
        counted=counted,
        several=any(box.name != own.name for box in boxes) or len(boxes) > 1,
        choice=choice,
        holders_each=MAX_HOLDER_LINES // max(1, rows),
        reading=others.reading,
        age=others.at and max(0.0, time.time() - others.at),
        collectors=[(health.name, health.findings()) for health in healths],
        reports=reports,
    )
    status = 200 if counted or others.reading else 404
    headers = {"Content-Security-Policy": _POLICY}
    return HttpResponse(page.encode(errors="replace"), "text/html; charset=utf-8", status, headers)


def _silent_gpus(boxes: Sequence[BoxView], own: BoxView) -> Iterator[Problem]:
    """A warning for each other box whose GPUs do not answer, unless a finding already says it is down."""
    named = {problem.subject for problem in own.problems}
    for box in boxes:
        silent = sum(not gpu.up for gpu in box.gpus)
        if (
            silent
            and box.name != own.name
            and (box.up or named.isdisjoint(f"box {one}" for one in box.instances))
        ):
            text = f"{silent} of its {len(box.gpus)} GPUs {'does' if silent == 1 else 'do'} not answer"
            yield Problem("warning", f"box {box.name}", text, "check its exporter, and see `dmesg` there")


def _ailing_gpus(boxes: Sequence[BoxView]) -> Iterator[Problem]:
    for box in boxes:
        for gpu in box.gpus:
            if gpu.troubles:
                subject = f"GPU {gpu.number}" + (f" of {box.name}" if len(boxes) > 1 else "")
                yield Problem("warning", subject, ", ".join(gpu.troubles), "see `dmesg` on its host")


def _choose(boxes: Sequence[BoxView], page: str) -> _Choice:
    if len(boxes) == 1 or (len(boxes) <= MAX_BOX_ROWS and sum(len(b.gpus) for b in boxes) <= MAX_GPU_ROWS):
        return _Choice(boxes)
    pages = -(-len(boxes) // MAX_BOX_ROWS)
    number = min(max(int(page), 1), pages) if page.isdecimal() and len(page) < 9 else 1
    troubled_first = sorted(boxes, key=lambda box: box.up and all(gpu.up for gpu in box.gpus))
    shown = troubled_first[(number - 1) * MAX_BOX_ROWS : number * MAX_BOX_ROWS]
    return _Choice(shown, briefly=True, page=number, pages=pages)


def _owners(box: BoxView) -> list[tuple[str, float]]:
    """The box's owners and how many GPUs each holds or has a part of, the most first."""
    held = Counter[str]()
    for gpu in box.gpus:
        held.update({holder.owner for holder in gpu.holders})
    amounts: dict[str, float] = dict(held)
    for holder in box.holders:
        amounts[holder.owner] = amounts.get(holder.owner, 0) + (holder.gpus or 0)
    return sorted(amounts.items(), key=lambda pair: (-pair[1], pair[0]))


def _shortened(value: object) -> object:
    return shortened(value, MAX_TEXT) if type(value) is str else value  # not Markup, a subclass of str


@functools.cache
def _template() -> jinja2.Template:
    environment = page_templates(_FOLDER).overlay(finalize=_shortened)
    environment.filters |= {
        name: getattr(figures, name) for name in ("figure", "gib", "amount", "power", "span")
    }
    environment.filters |= {"owners": _owners, "totals": Totals.of}
    environment.globals |= {
        "script": _SCRIPT,
        "most": {
            "gpus": MAX_GPU_ROWS,
            "rows": MAX_ROWS,
            "problems": MAX_PROBLEMS,
            "links": MAX_LINKS,
            "text": MAX_TEXT,
        },
    }
    return environment.get_template("page.html")
