"""Publishes this node's GPUs to Redis, in the form that the SOLLOL load balancer reads."""

import json
import math
import socket
import time
from collections.abc import Iterable, Sequence
from typing import Any, cast

from gputally.collectors import Context
from gputally.collectors.llm import LlmCollector
from gputally.common.errors import UsageFailure, extra_advice, reason
from gputally.common.findings import Finding, Level
from gputally.common.values import redact_url
from gputally.config import Config
from gputally.config.outputs import RedisConfig
from gputally.ledger.gpu.current import MIB, CurrentGpu, current_gpus
from gputally.ledger.llm.samples import BackendStatus
from gputally.series import gpus

try:
    import redis
except ImportError:
    raise UsageFailure("outputs.redis needs the redis extra", extra_advice("redis")) from None

KEY_PREFIX = "sollol:gpu:"
STREAM = "sollol:gpu:stats"
STREAM_LENGTH = 1000
EXPIRY_SECONDS = 120
TIMEOUT_SECONDS = 5.0
CPU_ONLY_NOTE = "GPU present but Ollama using CPU-only"

_THIS_HOST = ("127.0.0.1", "localhost", "[::1]")
# The client raises TypeError or ValueError for an unknown option in the URL.
_REDIS_ERRORS = (redis.RedisError, OSError, TypeError, ValueError)


def message(
    found: Sequence[CurrentGpu], backends: Sequence[BackendStatus], node_id: str, now: float
) -> dict[str, Any]:
    """The message for this node."""
    common = {"timestamp": now, "node_id": node_id}
    if not found:
        return {"vendor": "none", "gpus": [], **common}
    if _runs_on_cpu(backends, node_id):
        return {"vendor": "none", "gpus": [], "note": CPU_ONLY_NOTE, **common}
    return {"vendor": found[0].vendor, "gpus": [_describe(card) for card in found], **common}


def _runs_on_cpu(backends: Sequence[BackendStatus], node_id: str) -> bool:
    """Whether this node's Ollama has models loaded, and none on a GPU.

    An idle or stopped one proves nothing.
    """
    port = node_id.rpartition(":")[2]
    names = (node_id, *(f"{host}:{port}" for host in _THIS_HOST))
    models = [
        model
        for backend in backends
        if backend.engine == "ollama" and backend.name in names
        for model in backend.reading.models
    ]
    return bool(models) and all(model.gpu_memory_bytes == 0 for model in models)


def _describe(card: CurrentGpu) -> dict[str, Any]:
    total, used = card.whole(gpus.GPU_MEMORY_CAPACITY, MIB), card.whole(gpus.GPU_MEMORY_USED, MIB)
    reserved = card.whole(gpus.GPU_MEMORY_RESERVED, MIB) or 0
    fields = {
        "index": card.number,
        "name": card.name,
        "memory_total_mb": total,
        "memory_free_mb": None if total is None or used is None else max(0, total - used - reserved),
        "memory_used_mb": used,
        "utilization_percent": card.whole(gpus.GPU_UTILIZATION, 0.01),
        "temperature_c": card.whole(gpus.GPU_TEMPERATURE),
    }
    # Unknown figures are left out, since SOLLOL would fail on comparing a null with a number.
    return {name: value for name, value in fields.items() if value is not None}


class RedisFeed:
    deadline = 6 * TIMEOUT_SECONDS

    def __init__(self, context: Context, settings: RedisConfig) -> None:
        self.interval = settings.interval
        self._context, self._settings = context, settings
        self._node_id = _node_id(settings)
        self._client: redis.Redis | None = None

    def collect(self) -> Sequence[Finding]:
        # Publish nothing until the driver has listed its cards, since "no GPU" would steer work away.
        listed = "gpu" in self._context.warmed_up
        found = current_gpus(self._context.store.gauges())
        if not found and not listed:
            self.interval = min(self._settings.interval, 0.5)
            return []
        self.interval = self._settings.interval
        backends = cast(LlmCollector, self._context.collectors["llm"]).latest()
        try:
            self._publish(message(found, backends, self._node_id, time.time()))
        except _REDIS_ERRORS as error:
            self.interval = min(self.interval, TIMEOUT_SECONDS)
            return [_failure(self._settings, error)]
        return [Finding(Level.OK, _subject(self._settings), f"publishing {KEY_PREFIX}{self._node_id}")]

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _publish(self, fields: dict[str, Any]) -> None:
        self._client = self._client or _connect(self._settings)
        expiry = max(EXPIRY_SECONDS, math.ceil(2 * self._settings.interval))
        flat: Any = {
            name: str(value) for name, value in (fields | {"gpus": json.dumps(fields["gpus"])}).items()
        }
        with self._client.pipeline(transaction=True) as both:
            both.set(KEY_PREFIX + self._node_id, json.dumps(fields), ex=expiry)
            both.xadd(STREAM, flat, maxlen=STREAM_LENGTH, approximate=True)
            both.execute()


def _connect(settings: RedisConfig) -> redis.Redis:
    return redis.Redis.from_url(
        settings.url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS, protocol=2
    )


def _node_id(settings: RedisConfig) -> str:
    return settings.node_id or f"{socket.gethostname()}:11434"


def _subject(settings: RedisConfig) -> str:
    return f"Redis {redact_url(settings.url)}"


def _failure(settings: RedisConfig, error: Exception) -> Finding:
    if isinstance(error, redis.AuthenticationError):
        text, fix = (
            "the password is missing or wrong",
            "put it in the url: redis://:PASSWORD@HOST, then restart gputally",
        )
    elif isinstance(error, redis.ConnectionError | redis.TimeoutError | OSError):
        text = f"cannot be reached ({reason(error)[:200]})"
        fix = "start it, or correct the url and restart gputally"
    elif isinstance(error, redis.RedisError):
        # Drop the start of the client's message: it quotes the command, so each would be logged as new.
        cause = reason(error).rpartition("caused error: ")[2][:200]
        text, fix = (
            f"refused ({cause})",
            "check that it is Redis 5 or newer, and that the url's user may write",
        )
    else:
        text, fix = (
            "the url has an option that the client does not take",
            "correct what follows its ?, then restart gputally",
        )
    return Finding(Level.FAILED, _subject(settings), text, fix)


def create(context: Context) -> RedisFeed:
    assert context.config.outputs.redis
    return RedisFeed(context, context.config.outputs.redis)


def check(config: Config) -> Iterable[Finding]:
    settings = config.outputs.redis
    assert settings
    try:
        with _connect(settings) as client:
            client.ping()
    except _REDIS_ERRORS as error:
        return [_failure(settings, error)]
    return [Finding(Level.OK, _subject(settings), f"answers; the key is {KEY_PREFIX}{_node_id(settings)}")]
