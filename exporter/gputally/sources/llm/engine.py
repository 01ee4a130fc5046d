"""The interface of an LLM engine, and helpers for reading its command line."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import yaml

from gputally.sources.llm.readings import BackendReading, HttpReply
from gputally.sources.small_files import whole_number

# Only what says where a server listens: the rest may be secrets.
_LISTEN_OPTIONS = ("--port", "--ssl-certfile")


class Http(Protocol):
    """The client that an engine's reader gets."""

    def request(self, path: str, *, post: bytes | None = None, timeout_factor: float = 1) -> HttpReply: ...

    def beside(self, port: int, host: str | None = None) -> "Http":
        """A client for a server that this one started, by default on the same host. It sends no key."""


class Hints(NamedTuple):
    """What is known of a server without asking it."""

    sleep_seconds: float | None = None
    local: bool = False  # its process was found on this host
    workers: Sequence["Command"] = ()  # its child servers, where our loopback is theirs


class EngineReader(Protocol):
    """Polls one server."""

    def read(self, hints: Hints) -> BackendReading:
        """Poll once, without loading, waking or evicting a model. Raises BackendFailure."""


class Command(NamedTuple):
    """What a server's command line and environment say."""

    port: int | None
    any_port: bool = False  # it listens only for its API, so a lone socket on any port is that
    or_port: int | None = None  # with no port given, the default of the engine's other releases
    scheme: str = "http"
    prefix: str = ""
    sleep_seconds: float | None = None
    worker_key: str = ""  # which model it serves, if it is another server's child
    launcher: str = ""  # the name of a parent whose other children do the GPU work
    config_file: str = ""  # YAML that holds more of its options


class Engine(NamedTuple):
    """How to discover, recognise and read one kind of server."""

    name: str
    programs: tuple[str, ...]  # how its processes' names begin
    command: Callable[[Sequence[str], Mapping[str, str]], Command | None]  # None if it is no server
    recognise: Callable[[Callable[[str], HttpReply]], bool]  # from GETs that wake nothing
    reader: Callable[[Http, Callable[[], float]], EngineReader]  # with a monotonic clock


def option(words: Sequence[str], *names: str) -> str:
    """The last value of an option, or "". `_` in its name counts as `-`, as it does for these engines."""
    value = ""
    for index, word in enumerate(words):
        name, equals, attached = word.partition("=")
        if name.replace("_", "-") in names:
            value = attached if equals else next(iter(words[index + 1 : index + 2]), "")
    return value


def with_settings(words: Sequence[str], config: bytes) -> list[str]:
    """A command line, plus the options in its YAML `config_file` that it does not give itself."""
    try:
        settings = yaml.load(config, yaml.BaseLoader)  # every value stays text, and no merge key is expanded
    except (yaml.YAMLError, RecursionError):
        settings = None
    added = [
        f"{name}={value}"
        for key, value in (settings.items() if isinstance(settings, dict) else ())
        if (name := f"--{key.replace('_', '-')}") in _LISTEN_OPTIONS and not option(words, name)
        if isinstance(value, str) and value not in ("", "~", "null")
    ]
    return [*words, *added]


def python_server(words: Sequence[str], default_port: int) -> Command:
    """Read the options that vLLM and SGLang share."""
    return Command(
        whole_number(option(words, "--port")) or default_port,
        scheme="https" if option(words, "--ssl-certfile") else "http",
        config_file=option(words, "--config"),
    )


def runs(words: Sequence[str], *programs: str) -> Sequence[str] | None:
    """The arguments of a command line that runs one of `programs`, directly or through Python. Else None."""
    names = [word.rpartition("/")[2] for word in words[:8]]
    start = 0
    if names and names[0].startswith("python"):
        start = next((index for index in range(1, len(names)) if not words[index].startswith("-")), 0)
    return words[start + 1 :] if names and names[start] in programs else None
