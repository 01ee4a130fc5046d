"""The `boxes` collector: it watches which boxes are down, and has their figures read for the page."""

import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gputally.common.child_call import ChildCall
from gputally.common.errors import Failure
from gputally.common.findings import Finding, Level
from gputally.config import Config
from gputally.expose.status.view import BoxView, OtherBoxes, by_numbers
from gputally.query.client import Client
from gputally.series import clean_label
from gputally.series.exporter import COLLECTOR_UP
from gputally.sources.polled import Polled
from gputally.stack.boxes.messages import BoxesReply
from gputally.stack.boxes.targets import down_finding, scrape_errors, target_states
from gputally.stack.prometheus import LocalPrometheus
from gputally.stack.scrape_config import JOB

READ_SECONDS = 120.0  # the most that the child may take
PAUSE_SECONDS = 10.0  # the least time between two readings, while the page is open
REST_FACTOR = 4  # a pause is this many times as long as the reading before it, to spare the server
FRESH_SECONDS = 60.0  # figures are shown until they are this much older than the pause
RELEARN_SECONDS = 3600.0  # how often a server that is not ours is asked for its GPU targets, at the least
MAX_FINDINGS = 100
_QUERY_SECONDS = 15.0
# In a child, since other exporters' series need numpy, and a large fleet's need much memory.
_READ = ChildCall(
    module="gputally.stack.boxes.read",
    function="encoded_boxes",
    returns=BoxesReply,
    seconds=READ_SECONDS,
    subject="Their reader",
    fix="check this host's free memory, and whether Prometheus is overloaded",
)


class BoxesCollector:
    """Reports the boxes that are down, and keeps their figures for the page.

    A pass asks Prometheus only for `up` and `collector_up`. The figures cost more, and are read only while
    the page calls `others`.
    """

    deadline = 120.0

    def __init__(self, config: Config, local: LocalPrometheus | None) -> None:
        """`config.prometheus` is the server in use, and `local` is that server if it is ours."""
        self._server, self._local, self._ours = config.prometheus, local, bool(local)
        self._listed = {target.address for target in config.up.targets}
        self._alone = self._ours and not self._listed
        self._every = config.up.scrape_interval
        host, address = socket.gethostname(), config.web.listen_address.from_this_host
        self._own_names = {host, f"{host}:{address.port}", str(address)}
        self.interval = 1.0
        self._states: dict[str, bool] = {}
        self._reply = BoxesReply(at=0.0)  # the last that worked
        self._failure: Failure | None = None
        self._pause = PAUSE_SECONDS
        self._reader = Polled(self._read, pause=lambda: self._pause, deadline=2 * READ_SECONDS)

    def collect(self) -> Sequence[Finding]:
        if self._alone:
            self.interval = RELEARN_SECONDS
            return [Finding(Level.ABSENT, "boxes", "this is the only one; up.targets adds more")]
        if self._is_starting():
            return []
        self.interval = self._every
        if not self._ours and (self._failure or abs(time.time() - self._reply.at) > RELEARN_SECONDS):
            self._reader.latest(wait=_QUERY_SECONDS)
        elif self._failure:
            self._reader.latest()  # or it would stay failed once the page is closed
        try:
            server = replace(self._server, timeout=min(self._server.timeout, _QUERY_SECONDS))
            with Client(server, pause=lambda seconds: None) as client:
                findings = self._findings(client)
        except Failure as failure:
            self._states = {}
            # No failure, and no fix: the collector named prometheus has both.
            return [Finding(Level.WARNING, "boxes", f"their state is unknown. {failure.cause}")]
        if self._failure:
            text = f"their figures cannot be read. {self._failure.cause}"
            findings.append(Finding(Level.WARNING, "boxes", text, self._failure.fix))
        return findings

    def close(self) -> None:
        pass

    def others(self) -> OtherBoxes:
        """The boxes as last read, at once. It starts another reading if one is due. Thread-safe."""
        if self._alone:
            return OtherBoxes()
        if not self._is_starting():
            self._reader.latest()
        reply, states = self._reply, self._states
        fresh = abs(time.time() - reply.at) < FRESH_SECONDS + self._pause
        if not fresh and not self._failure:
            return OtherBoxes(reading=True)
        boxes = [
            box.unanswered() if self._failure or _is_down(box, states) else box
            for box in reply.boxes
            if self._is_other(box)
        ]
        shown = {instance for box in boxes for instance in box.instances}
        boxes += [
            BoxView(name=name, up=states[name], gpus=[]) for name in (self._listed & states.keys()) - shown
        ]
        boxes.sort(key=lambda box: by_numbers(box.name))
        return OtherBoxes(boxes, None if self._failure else reply.at)

    def _is_starting(self) -> bool:
        """Whether our own Prometheus has yet to start, so that there is nothing to ask."""
        return self._local is not None and not self._local.started

    def _is_other(self, box: BoxView) -> bool:
        """Whether a box is neither this one nor one gone from `up.targets`. The page checks uuids too."""
        if self._ours:
            return not self._listed.isdisjoint(box.instances)
        return self._own_names.isdisjoint(box.instances)

    def _findings(self, client: Client) -> list[Finding]:
        now, reply = time.time(), self._reply
        jobs = {JOB} if self._ours else reply.jobs
        wanted = self._listed | {socket.gethostname()} if self._ours else reply.instances
        self._states = {name: up for name, up in target_states(client, jobs, now).items() if name in wanted}
        down = sorted((name for name, up in self._states.items() if not up), key=by_numbers)
        errors = scrape_errors(client, None if self._ours else jobs) if down else {}
        problems = [down_finding(name, errors.get(name, ""), our_prometheus=self._ours) for name in down]
        problems += self._failing_collectors(client, now)
        if len(problems) > MAX_FINDINGS:
            fix = "see Prometheus' page of targets"
            problems[MAX_FINDINGS:] = [Finding(Level.WARNING, "boxes", "more are down or failing", fix)]
        if problems or self._states or reply.boxes:
            return problems or [Finding(Level.OK, "boxes", "Prometheus shows none as down")]
        return [Finding(Level.ABSENT, "boxes", "Prometheus has no data of any yet")]

    def _failing_collectors(self, client: Client, now: float) -> Iterator[Finding]:
        for one in client.instant(f"max by (instance, collector) ({COLLECTOR_UP.name}) == 0", now):
            instance, collector = one.labels.get("instance", ""), one.labels.get("collector", "")
            if self._states.get(instance) and instance not in self._own_names:
                text = f"its {clean_label(collector)} collector fails"
                fix = "see its own status page, or run `gputally top` on its address"
                yield Finding(Level.WARNING, f"box {clean_label(instance)}", text, fix)

    def _read(self) -> None:
        began = time.monotonic()
        try:
            self._reply, self._failure = _READ.run(self._server, self._ours), None
        except Failure as failure:
            self._failure = Failure(failure.cause, failure.fix)
        self._pause = max(min(PAUSE_SECONDS, 3 * self._every), (REST_FACTOR + 1) * (time.monotonic() - began))


def _is_down(box: BoxView, states: dict[str, bool]) -> bool:
    return bool(box.instances) and all(states.get(instance) is False for instance in box.instances)
