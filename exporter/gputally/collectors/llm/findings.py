"""The backends' status lines, for the log, the status page and `gputally check`."""

from collections.abc import Iterator, Sequence

from gputally.common.findings import Finding, Level
from gputally.common.text import listed
from gputally.common.this_user import this_user
from gputally.config.llm import LlmConfig
from gputally.ledger.llm.samples import BackendStatus
from gputally.series import clean_label
from gputally.sources.llm.readings import UNKNOWN, State
from gputally.sources.llm.targets import PollPlan, PollTarget

MODELS_NAMED = 5


def is_member(target: PollTarget, status: BackendStatus) -> bool:
    """Whether a backend belongs to its pool. A port of a range does only once a server has answered on it."""
    return target.origin != "range" or status.engine != UNKNOWN or status.reading.state is not State.DOWN


def findings(
    config: LlmConfig,
    backends: Sequence[tuple[PollTarget, BackendStatus]],
    plan: PollPlan,
    *,
    checking: bool = False,
) -> Iterator[Finding]:
    """A finding for each backend. A failing one is a warning, but fails `check` if it is meant to run."""
    for target, status in backends:
        if is_member(target, status) or not status.reading.stopped:
            yield _of_backend(target, status, checking=checking)
    closed = {target.endpoint for target, status in backends if not is_member(target, status)}
    for backend in config.backends:
        if closed.issuperset(backend.url):
            name = f"backends {backend.url[0].address}-{backend.url[-1].address.port}"
            fix = "start one, or correct the range and restart gputally"
            yield Finding(Level.WARNING, name, "no server answers yet", fix)
    for name in plan.repeats:
        yield Finding(Level.OK, f"backend {name}", "it is counted under another name, or through its router")
    for server in plan.out_of_reach:
        where = f" at {server.inside[0]}" if server.inside else ""
        yield Finding(
            Level.WARNING,
            f"{server.engine} (pid {server.root})",
            f"it listens in another network namespace{where}, so it is not polled",
            "add an address that reaches it to llm.backends, then restart gputally",
        )
    if not backends and not plan.out_of_reach and not config.backends:
        text = "no LLM server is running here" if config.discover else "no LLM server is configured"
        yield Finding(Level.ABSENT, "llm", text)


def hidden_servers(backends: Sequence[tuple[PollTarget, BackendStatus]], plan: PollPlan) -> Iterator[Finding]:
    """Warn of other users' servers whose port was not found.

    Only `check` shows these, since a server that is still starting looks the same.
    """
    configured = {status.engine for target, status in backends if not target.server}
    for server in plan.hidden:
        if server.engine not in configured:
            yield Finding(
                Level.WARNING,
                f"{server.engine} (pid {server.root})",
                f"it does not listen on port {server.command.port},"
                f" and {this_user()} may not see its sockets",
                "unless it is still starting, add its address to llm.backends, or run as root",
            )


def _of_backend(target: PollTarget, status: BackendStatus, *, checking: bool) -> Finding:
    reading = status.reading
    subject = f"backend {status.name}"
    engine = "" if status.engine == UNKNOWN else f"{status.engine}, "
    if reading.problem:
        broken = reading.state in (State.DOWN, State.UNAUTHORIZED) and is_member(target, status)
        expected = target.origin != "discovered" or target.missed
        level = Level.FAILED if checking and broken and expected else Level.WARNING
        if target.missed and reading.stopped:
            text = f"{engine}down: it ran as a service, in a container or for a day, and has ended"
            return Finding(level, subject, text, "start it, or wait a day for it to be forgotten")
        return Finding(level, subject, f"{engine}{reading.state}: {reading.problem}", reading.fix)
    if not checking:  # busy and sleeping change too often to be logged
        return Finding(Level.OK, subject, f"{engine}up, in pool {status.pool}")
    names = [clean_label(model.name) for model in reading.models]
    models = f", with {listed(names, MODELS_NAMED)}" if names else ""
    return Finding(Level.OK, subject, f"{engine}{reading.state}, in pool {status.pool}{models}", reading.fix)
