"""Maps the variables and flags of the scripts that `serve` replaces to our settings."""

import os
from pathlib import Path

from gputally.common.errors import UsageFailure
from gputally.common.files import can_write_in
from gputally.config import Config
from gputally.config.load import Overrides, load_dotenv

_PUSHER_BACKENDS = "http://127.0.0.1:7861-7876"
_PUSHER_DEFAULTS = {
    "llm.discover": "false",
    "nginx": ["/tmp/nginx-access.log"],
    "outputs.files.directory": "/tmp",
}
_PUSHER_VARIABLES = {
    "outputs.files.gpu_interval": "GPU_INTERVAL",
    "outputs.files.interval": "METRICS_INTERVAL",
    "outputs.files.push_interval": "METRICS_PUSH_INTERVAL",
    "outputs.files.repo": "METRICS_REPO",
}


def pusher(node_id: str | None = None) -> tuple[Overrides, Overrides]:
    """The flags and defaults of `--preset pusher`, for `load_config`. SOLLOL's `node_id` stays a backend."""
    load_dotenv(Path(".env"))
    flags = {key: (name, os.environ.get(name, "").strip() or None) for key, name in _PUSHER_VARIABLES.items()}
    defaults = {**_PUSHER_DEFAULTS, "llm.backends": [_PUSHER_BACKENDS, *_ollama(node_id)]}
    # A Space's user often has no home, and the script needed none.
    if not can_write_in(Config().state_dir):
        defaults["state_dir"] = f"/tmp/gputally-{os.getuid()}"
    return flags, {key: ("--preset", value) for key, value in defaults.items()}


def sollol(
    host: str | None, port: int | None, node_id: str | None, interval: str | None
) -> tuple[Overrides, Overrides]:
    """The flags and defaults that the SOLLOL reporter's options stand for, for `load_config`."""
    if (port or node_id or interval) and not host:
        raise UsageFailure(
            "--redis-port, --node-id and --interval go with --redis-host",
            "add it, or set them all under outputs.redis",
        )
    if host and ":" in host and not host.startswith("["):
        if host.count(":") == 1 or "/" in host:
            raise UsageFailure("--redis-host is a host alone", "use --redis-port, or set outputs.redis.url")
        host = f"[{host}]"
    flags = {
        "outputs.redis.url": ("--redis-host", host and f"redis://{host}:{port or 6379}/0"),
        "outputs.redis.node_id": ("--node-id", node_id),
        "outputs.redis.interval": ("--interval", interval),
    }
    return flags, {"llm.backends": ("--node-id", _ollama(node_id) or None)}


def _ollama(node_id: str | None) -> list[str]:
    """The node's Ollama as a backend, since discovery misses one under another user or in a container."""
    return [f"http://127.0.0.1:{node_id.rpartition(':')[2]}"] if node_id else []
