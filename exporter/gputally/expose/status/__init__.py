"""The status page, for people without Grafana."""

import base64
import functools
import hashlib
import socket
import time
from collections.abc import Sequence
from pathlib import Path

import jinja2

from gputally import __version__
from gputally.collectors import Context
from gputally.common import palette
from gputally.expose.runner import Health
from gputally.expose.status.gpus import gpu_views
from gputally.expose.web.routes import Link
from gputally.expose.web.server import HttpResponse
from gputally.ledger.gpu.activity import saved_activity

_FOLDER = Path(__file__).parent
_SCRIPT = (_FOLDER / "refresh.js").read_text()
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_POLICY = (
    f"default-src 'none'; script-src 'sha256-{_SCRIPT_HASH}'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:"
)
_UNKNOWN = "\N{EN DASH}"


def status_page(context: Context, healths: Sequence[Health], reports: Sequence[Link]) -> HttpResponse:
    latest = getattr(context.collectors.get("llm"), "latest", tuple)
    page = _template().render(
        host=socket.gethostname(),
        version=__version__,
        clock=time.strftime("%H:%M:%S %Z"),
        notice=context.config.report.notice,
        gpus=gpu_views(context.store.gauges(), saved_activity(context.store), time.time()),
        backends=latest(),
        collectors=[(health.name, health.findings()) for health in healths],
        reports=reports,
        palette=palette,
        script=_SCRIPT,
    )
    body = page.encode(errors="replace")
    return HttpResponse(body, "text/html; charset=utf-8", headers={"Content-Security-Policy": _POLICY})


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "gib": _gib, "known_sum": _known_sum}
    return environment.get_template("page.html")


def _figure(value: float | None, form: str = ",.0f", unit: str = "") -> str:
    return _UNKNOWN if value is None else f"{value:{form}}{unit}"


def _gib(size: float | None) -> float | None:
    return None if size is None else size / 2**30


def _known_sum(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
