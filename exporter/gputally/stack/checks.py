"""Runs everything that `gputally check` tries, in parallel and under one deadline."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from gputally.common.blocking import BlockingCall
from gputally.common.errors import Failure, UsageFailure, as_failure
from gputally.common.files import can_write_in
from gputally.common.findings import Finding, Level
from gputally.common.values import quoted, redact_url
from gputally.config import Config
from gputally.config.prometheus import ImpliedUrl, PrometheusConfig
from gputally.expose.plugins import PLUGIN_NAMES, unwanted_notes, wanted_plugins
from gputally.expose.web.routes import NOT_FOUND, exposure_warnings, secure
from gputally.sources.nginx.discovery import unwatched_nginx
from gputally.stack.notify.check import check_notify

DEADLINE_SECONDS = 60

Check = Callable[[Config], Iterable[Finding]]


def run_checks(
    config: Config, file: Path | None, parts: Sequence[str], *, send: bool = False
) -> Iterator[Finding]:
    """Check these parts of the setup. `send` also sends a test to each URL of `notify`."""
    checks: list[tuple[str, Check]] = [
        ("state", _state),
        ("web", _web),
        *((name, plugin.check) for name, plugin in wanted_plugins(config)),
        ("prometheus", _prometheus),
        ("archive", _archive),
        ("notify", partial(check_notify, send=send)),
    ]
    known = sorted({*PLUGIN_NAMES, *(name for name, _ in checks)})
    for part in parts:
        if part not in known:
            raise UsageFailure(f"{quoted(part)} is not a part", f"choose from {', '.join(known)}")
    trials = [_Trial(name, check, config) for name, check in checks if name in (parts or known)]
    yield Finding(Level.OK, "configuration", f"{file} is valid" if file else "no file, so the defaults apply")
    until = time.monotonic() + DEADLINE_SECONDS
    for trial in trials:
        yield from trial.findings(until)
    for note in unwanted_notes(config):
        if note.subject in (parts or known):
            yield (note.subject == "nginx" and unwatched_nginx(config.host.procfs)) or note


class _Trial:
    """One check, running in the background. What it found before it hung or failed is still reported."""

    def __init__(self, name: str, check: Check, config: Config) -> None:
        self._name = name
        self._found: list[Finding] = []
        self._call = BlockingCall(lambda: self._run(check, config))
        self._call.start()

    def _run(self, check: Check, config: Config) -> None:
        for finding in check(config):
            self._found.append(finding)

    def findings(self, until: float) -> Iterator[Finding]:
        self._call.wait(until - time.monotonic())
        outcome = self._call.take()
        yield from list(self._found)
        if outcome is None:
            text = f"no answer in {DEADLINE_SECONDS} seconds"
            yield Finding(Level.FAILED, self._name, text, "look for a hung driver, disk or server")
        elif isinstance(outcome.error, Failure):
            yield Finding.from_failure(Level.FAILED, self._name, outcome.error)
        elif outcome.error:
            cause = as_failure(self._name, outcome.error).cause
            yield Finding(Level.FAILED, self._name, cause, "please report this")


def _state(config: Config) -> Iterator[Finding]:
    if can_write_in(config.state_dir):
        yield Finding(Level.OK, "state", f"{config.state_dir} can be written")
    else:
        fix = "run as the exporter's user, or set state_dir to a folder that this user can write"
        yield Finding(Level.FAILED, "state", f"{config.state_dir} cannot be written", fix)


def _web(config: Config) -> Iterator[Finding]:
    guarded = secure(config.web, lambda request: NOT_FOUND)
    if config.web.config_file:
        yield Finding(Level.OK, "web", f"{config.web.config_file} is valid")
    yield from exposure_warnings(config.web, guarded)


def _prometheus(config: Config) -> Iterator[Finding]:
    from gputally.query.client import Client

    url = config.prometheus.url
    with Client(config.prometheus) as client:
        try:
            client.instant("1", time.time())
        except UsageFailure:
            raise
        except Failure as failure:
            # With no address given this is no error: the node may only serve, or `up` may not have run yet.
            unnamed = isinstance(url, ImpliedUrl) or url == PrometheusConfig().url
            yield Finding.from_failure(Level.ABSENT if unnamed else Level.FAILED, "prometheus", failure)
            return
        yield Finding(Level.OK, "prometheus", f"{redact_url(url)} answers queries")
        from gputally.reports.check import check_report

        yield from check_report(client, config.report, time.time())


def _archive(config: Config) -> Iterable[Finding]:
    from gputally.archive.check import check

    return check(config)
