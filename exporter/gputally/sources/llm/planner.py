"""Keeps the list of backends to poll up to date with this host's processes."""

import functools
import time

from gputally.common.errors import Failure, reason
from gputally.config import Config
from gputally.sources.llm.discovery import Discovery
from gputally.sources.llm.targets import PollPlan, configured_targets, make_plan, resolve

RESOLVE_SECONDS = 60.0


class Planner:
    def __init__(self, config: Config) -> None:
        self.configured = configured_targets(config.llm)
        self._discover, self._procfs = config.llm.discover, config.host.procfs
        self._discovery = Discovery(config.host.procfs)
        self._resolve_at = 0.0
        self._repeats: list[str] = []
        self._plan = PollPlan(self.configured)

    def plan(self) -> PollPlan:
        """Scan the processes and return the current plan. May block. Raises Failure.

        They are scanned with `discover: false` too, to find configured servers' sleep limits and GPUs.
        """
        try:
            servers = self._discovery.servers() if self._discover or self.configured else []
        except OSError as error:
            raise Failure(
                f"{self._procfs} cannot be read ({reason(error)})",
                "correct host.procfs, then restart gputally",
            ) from None
        hidden = self._discovery.hidden
        changed = (servers, hidden) != (list(self._plan.servers), list(self._plan.hidden))
        if changed or (servers and time.monotonic() > self._resolve_at):
            self._resolve_at = time.monotonic() + RESOLVE_SECONDS
            self._plan = make_plan(
                self.configured, servers, functools.cache(resolve), discover=self._discover
            )
            # A server's second name is dropped for good, or both would count its next process from 0.
            self.configured = [target for target in self.configured if target.name not in self._plan.repeats]
            self._repeats += self._plan.repeats
            self._plan = self._plan._replace(repeats=tuple(self._repeats), hidden=hidden)
        return self._plan
