"""Remembers the discovered servers that are meant to stay, so that a dead one reads down through restarts.

They have a file of their own, which `gputally check` can read while the exporter holds the state.
"""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from gputally.common.files import write_whole
from gputally.config import Config
from gputally.config.llm import MAX_BACKENDS, BackendConfig, Endpoint
from gputally.sources.llm.lifetimes import Lifetime
from gputally.sources.llm.targets import PollPlan, PollTarget

HOLD_SECONDS = 24 * 3600.0
FILE = "llm-servers.json"


class _Known(msgspec.Struct, frozen=True):
    endpoint: Endpoint
    gone_since: float | None = None  # Unix time


class LastingServers:
    def __init__(self, config: Config) -> None:
        self._path = config.state_dir / FILE
        self._known: dict[str, _Known] = {}
        if config.llm.discover:
            with suppress(OSError, msgspec.MsgspecError):
                self._known = msgspec.json.decode(self._path.read_bytes(), type=dict[str, _Known])

    def __contains__(self, name: str) -> bool:
        return name in self._known

    def missing(self, polled: Sequence[PollTarget], now: float) -> list[PollTarget]:
        """A target for each server that is still waited for, and whose port is not `polled` already."""
        ports = {target.endpoint.address.port for target in polled if target.server}
        names = {target.name for target in polled}
        return [
            PollTarget(name, known.endpoint, BackendConfig(url=(known.endpoint,)), "discovered", missed=True)
            for name, known in self._known.items()
            if name not in names and known.endpoint.address.port not in ports
            if known.gone_since is None or now < known.gone_since + HOLD_SECONDS
        ]

    def update(self, plan: PollPlan, now: float) -> None:
        """Note which servers run now, and forget those that have been gone for a day."""
        known = {
            target.name: _Known(target.endpoint)
            for target in plan.targets
            if target.origin == "discovered" and target.server
            # One that is started by hand in a service's place stands in for it.
            if target.server.lifetime is Lifetime.LASTING or target.name in self._known
        }
        for target in self.missing(plan.targets, now)[: MAX_BACKENDS - len(known)]:
            last = self._known[target.name]
            known[target.name] = replace(last, gone_since=last.gone_since or now)
        if known != self._known:
            self._known = known
            with suppress(OSError):  # the state's saver reports a folder that cannot be written
                write_whole(self._path, msgspec.json.encode(known), durable=False, mode=0o600)
