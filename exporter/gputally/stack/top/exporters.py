"""Reads running exporters for `top`.

It asks for /status.json and never for /metrics. A scrape is saved, and uses up the 0 that a new counter shows
once, which Prometheus needs in order to count that counter's first growth.
"""

import socket
import ssl
import time
from collections.abc import Sequence

import msgspec
import requests
import urllib3

from gputally.common.errors import Failure, UsageFailure, reason, root_cause
from gputally.config import Config
from gputally.config.report import ReportConfig
from gputally.config.up import TargetConfig, parse_exporter_url
from gputally.expose.status.view import BoxView, Problem, each_gpu_once
from gputally.expose.web.config_file import read_web_settings
from gputally.query.period import date_at
from gputally.query.session import open_session
from gputally.sources.polled import Polled
from gputally.stack.scrape_config import is_this_box

REFRESH_SECONDS = 2.0
ANSWER_SECONDS = 5.0
MAX_REPLY_BYTES = 16 << 20
_ENTRY = "give it an entry in up.targets with"


def chosen_targets(config: Config, addresses: Sequence[str]) -> list[TargetConfig]:
    """The exporters named, or else this box and `up.targets`, whose TLS and password settings apply."""
    listed = config.up.targets
    if not addresses:
        own = [target for target in listed if is_this_box(target, config.web.listen_address)]
        return [own[0] if own else _own_target(config), *(target for target in listed if target not in own)]
    chosen = {}
    for place, text in enumerate(addresses, 1):
        try:
            named = TargetConfig(url=parse_exporter_url(text))
        except ValueError:  # it is not quoted, since it may hold a password
            fix = "write it like gpu2, gpu2:10476 or https://gpu2:10476, and put any password in up.targets"
            raise UsageFailure(f"Argument {place} is not an exporter's address", fix) from None
        entries = (
            entry
            for entry in listed
            if entry.address.lower() == named.address.lower()
            and ("://" not in text or entry.url == named.url)
        )
        chosen[named.address.lower()] = next(entries, named)
    return list(chosen.values())


def _own_target(config: Config) -> TargetConfig:
    address = config.web.listen_address.from_this_host
    tls = config.web.config_file and read_web_settings(config.web.config_file).tls_server_config
    return (
        TargetConfig(url=f"https://{address}", ca_file=tls.cert_file)
        if tls
        else TargetConfig(url=f"http://{address}")
    )


class WatchedExporters:
    """Reads each exporter in the background, so that one which hangs holds up no other."""

    def __init__(self, targets: Sequence[TargetConfig], report: ReportConfig) -> None:
        self._report = report
        self._polled = {
            target.address: Polled(
                _Exporter(target).read, pause=lambda: REFRESH_SECONDS, deadline=ANSWER_SECONDS + 1
            )
            for target in targets
        }

    def wait(self) -> None:
        """Wait until each has answered or failed once."""
        while self.waiting():
            time.sleep(0.05)

    def waiting(self) -> list[str]:
        """The addresses of those that have neither answered nor failed yet."""
        results = {address: polled.latest() for address, polled in self._polled.items()}
        return [address for address, result in results.items() if not (result.value or result.failure)]

    def boxes(self) -> list[BoxView]:
        """The boxes that have answered or failed so far. It starts the readings that are due."""
        boxes = []
        for address, polled in self._polled.items():
            result = polled.latest()
            box, failure = result.value, result.failure
            if failure:
                box = (box or BoxView(name=address, instances=[address], gpus=[])).unanswered()
                box.problems = [Problem("failed", "", failure.cause, failure.fix)]
            if box:
                boxes.append(_priced(box, self._report))
        return each_gpu_once(boxes)


def _priced(box: BoxView, report: ReportConfig) -> BoxView:
    """Put the configured prices on a box's GPUs. As in a report, they win over the exporter's own."""
    today = date_at(time.time(), report.timezone)
    for gpu in box.gpus:
        if (price := report.price_on_host(gpu.model, box.name, today)) is not None:
            gpu.price_per_hour, gpu.currency = price, report.currency
    return box


class _Exporter:
    def __init__(self, target: TargetConfig) -> None:
        self._target = target

    def read(self) -> BoxView:
        try:
            box = msgspec.json.decode(self._fetch(), type=BoxView)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise _unreachable(root_cause(error)) from None
        except (ValueError, RecursionError):
            raise Failure("answers, but not as gputally does", "check the address and port") from None
        box.instances = [self._target.address]
        return box

    def _fetch(self) -> bytearray:
        until, body = time.monotonic() + ANSWER_SECONDS, bytearray()
        session, verify, _ = open_session(self._target, self._target.url, "up.targets: ")
        url = f"{self._target.url}/status.json"
        with (
            session,
            session.get(
                url, timeout=ANSWER_SECONDS, verify=verify, allow_redirects=False, stream=True
            ) as reply,
        ):
            _expect_ok(reply)
            # read1 returns what has come, so a trickle cannot outlast the deadline.
            while chunk := reply.raw.read1(1 << 20, decode_content=True):
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise Failure(
                        f"answers with over {MAX_REPLY_BYTES >> 20} MiB", "check the address and port"
                    )
                if time.monotonic() > until:
                    raise TimeoutError
        return body


def _expect_ok(reply: requests.Response) -> None:
    status = reply.status_code
    if status in (401, 403):
        raise Failure(f"refuses access (HTTP {status})", f"{_ENTRY} the right username and password_file")
    if status == 404:
        fix = (
            "upgrade gputally there, or let its proxy pass that path; another exporter shows only under `up`"
        )
        raise Failure("has no /status.json", fix)
    if status != 200:
        raise Failure(f"answers with HTTP {status}", "check the address and port")


def _unreachable(error: BaseException) -> Failure:
    if isinstance(error, ssl.SSLError):
        why = getattr(error, "verify_message", None) or reason(error)
        return Failure(f"fails TLS ({why.rstrip('.')})", f"{_ENTRY} its certificate's host name and ca_file")
    if isinstance(error, TimeoutError):
        return Failure(
            f"does not answer in {ANSWER_SECONDS:g} s", "check the box, and any firewall in the way"
        )
    fix = "start `gputally up` or `gputally serve` there; if it has TLS, write https:// before its address"
    return Failure(
        f"does not answer ({reason(error)})", "check its name" if isinstance(error, socket.gaierror) else fix
    )
