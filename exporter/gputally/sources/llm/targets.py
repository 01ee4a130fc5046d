"""Merges the configured backends and the discovered servers into one list to poll, with each server once."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from gputally.common.network import WILDCARDS, addresses_of, is_this_host
from gputally.common.values import Address
from gputally.config.llm import MAX_BACKENDS, BackendConfig, Endpoint, LlmConfig
from gputally.series import clean_label
from gputally.sources.llm.discovery import LocalServer


class PollTarget(NamedTuple):
    """One backend to poll."""

    name: str  # the `backend` label
    endpoint: Endpoint
    config: BackendConfig
    origin: Literal["named", "range", "discovered"]
    server: LocalServer | None = None
    missed: bool = False  # it was discovered and meant to stay, and its process has ended


class PollPlan(NamedTuple):
    """The backends to poll, and the servers that are left out."""

    targets: Sequence[PollTarget]
    servers: Sequence[LocalServer] = ()
    out_of_reach: Sequence[LocalServer] = ()  # in another network namespace, and not configured
    repeats: Sequence[str] = ()  # configured names that are left out, since another counts their server
    hidden: Sequence[LocalServer] = ()  # as `Discovery.hidden`


class ResolvedAddress(NamedTuple):
    """One IP address of a configured host name."""

    ip: str
    is_ours: bool


def configured_targets(config: LlmConfig) -> list[PollTarget]:
    """A target for each configured port. Where entries overlap, the narrower one wins."""
    chosen: dict[tuple[Address, str], tuple[Endpoint, BackendConfig]] = {}
    for backend in sorted(config.backends, key=lambda backend: len(backend.url)):
        for endpoint in backend.url:
            host = "127.0.0.1" if endpoint.address.host in ("localhost", "0.0.0.0") else endpoint.address.host
            chosen.setdefault((Address(host, endpoint.address.port), endpoint.prefix), (endpoint, backend))
    sharing = Counter(endpoint.address for endpoint, _ in chosen.values())
    return [
        PollTarget(
            clean_label(f"{endpoint.address}{endpoint.prefix if sharing[endpoint.address] > 1 else ''}"),
            endpoint,
            backend,
            "named" if len(backend.url) == 1 else "range",
        )
        for endpoint, backend in chosen.values()
    ]


def resolve(name: str) -> list[ResolvedAddress]:
    """The addresses of a host name, or none if it does not resolve. May block."""
    return [ResolvedAddress(ip, is_this_host(ip)) for ip in addresses_of(name)]


def make_plan(
    configured: Sequence[PollTarget],
    servers: Sequence[LocalServer],
    hosts_of: Callable[[str], Sequence[ResolvedAddress]],
    *,
    discover: bool,
) -> PollPlan:
    """Match configured targets to servers, and add the other servers if `discover` is set.

    A host name is resolved only if some server here has its port.
    """
    by_port: dict[int, list[tuple[Address, LocalServer, bool]]] = {}
    for server in servers:
        for address in (*server.sockets, *server.inside):
            by_port.setdefault(address.port, []).append((address, server, address in server.sockets))
    claimed: dict[str, PollTarget] = {}  # by the server's identity
    unmatched = []
    for target in configured:
        host, port = target.endpoint.address
        matches = (
            server
            for address, server, here in by_port.get(port, ())
            if any(_reaches(resolved, address.host, here=here) for resolved in hosts_of(host))
        )
        if match := next(matches, None):
            claimed.setdefault(match.identity, target._replace(server=match))
        else:
            unmatched.append(target)
    others = [server for server in servers if server.identity not in claimed] if discover else []
    found = [_discovered(server) for server in others if server.sockets][:MAX_BACKENDS]
    # A router's child is counted through its router.
    child_ports = {
        worker.port
        for target in (*claimed.values(), *found)
        if target.server and not target.server.inside
        for worker in target.server.workers.values()
        if worker.worker_key
    }
    unmatched = [
        target
        for target in unmatched
        if target.endpoint.address.port not in child_ports
        or not any(host.is_ours for host in hosts_of(target.endpoint.address.host))
    ]
    targets = {target.name: target for target in (*found, *unmatched, *claimed.values())}
    out_of_reach = [server for server in others if not server.sockets]
    kept = {target.name for target in (*unmatched, *claimed.values())}
    repeats = [target.name for target in configured if target.name not in kept]
    return PollPlan(list(targets.values()), servers, out_of_reach, repeats)


def _reaches(host: ResolvedAddress, listening: str, *, here: bool) -> bool:
    """Whether connecting to `host` reaches a socket bound to `listening`. `here` means in our namespace."""
    if listening not in WILDCARDS:
        return host.ip == listening or (here and host.ip in WILDCARDS and listening == "127.0.0.1")
    return here and host.is_ours and (":" in host.ip) == (":" in listening)


def _discovered(server: LocalServer) -> PollTarget:
    endpoint = Endpoint(server.command.scheme, server.sockets[0].from_this_host, server.command.prefix)
    return PollTarget(str(endpoint.address), endpoint, BackendConfig(url=(endpoint,)), "discovered", server)
