"""The table of collectors and outputs. Each is imported only if the configuration asks for it."""

import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, cast

from gputally.collectors import Collector, Context
from gputally.common.findings import Finding, Level
from gputally.config import Config

Create = Callable[[Context], Collector]


class Plugin(Protocol):
    """What a collector's or an output's module provides."""

    def create(self, context: Context) -> Collector: ...

    def check(self, config: Config) -> Iterable[Finding]: ...


class _Row(NamedTuple):
    name: str
    module: str
    wanted: Callable[[Config], object] = lambda config: True
    otherwise: str = ""  # logged at the start if it is off


_TABLE = (
    _Row("gpu", "collectors.gpu"),
    _Row("llm", "collectors.llm"),
    _Row("nginx", "collectors.nginx", lambda config: config.nginx, "no access log is configured"),
    _Row("host", "collectors.host"),
    _Row("archive", "collectors.archive"),
    _Row("notify", "collectors.notify", lambda config: any(one.takes_summaries for one in config.notify)),
    _Row("jobs", "collectors.jobs", lambda config: config.jobs.bucket or config.jobs.namespace),
    _Row("redis", "outputs.redis_feed", lambda config: config.outputs.redis),
    _Row("files", "outputs.live_files", lambda config: config.outputs.files),
)


PLUGIN_NAMES = tuple(row.name for row in _TABLE)


def wanted_plugins(config: Config) -> Iterator[tuple[str, Plugin]]:
    """The name and module of each plugin that the configuration turns on."""
    for row in _TABLE:
        if row.wanted(config):
            yield row.name, cast(Plugin, importlib.import_module(f"gputally.{row.module}"))


def unwanted_notes(config: Config) -> Iterator[Finding]:
    """A note for each plugin that is off and that users might expect to be on."""
    for row in _TABLE:
        if row.otherwise and not row.wanted(config):
            yield Finding(Level.ABSENT, row.name, row.otherwise)
