"""Reads which GPUs each pod is assigned, from the kubelet's pod-resources socket."""

import os
import zlib
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING
from urllib.parse import quote

from gputally.common.errors import Failure, extra_advice, reason
from gputally.common.findings import Finding, Level
from gputally.common.this_user import this_user
from gputally.config import Config
from gputally.sources.owners.assignments import SchedulerState
from gputally.sources.owners.model import Holder

if TYPE_CHECKING:
    import grpc

MAX_REPLY_BYTES = 32 << 20
TIMEOUT_SECONDS = 10.0

_LIST = "/v1.PodResourcesLister/List"
_CHANNEL_OPTIONS = (
    ("grpc.default_authority", "localhost"),  # some servers refuse a socket's path in its place
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
)


class Kubelet:
    name = "kubelet"

    def __init__(self, config: Config) -> None:
        self._socket = config.owners.kubelet_socket
        self._monitoring = config.owners.monitoring_pods
        self._seen = False
        self._channel: grpc.Channel | None = None
        self._last: tuple[tuple[int, int], SchedulerState] | None = None

    def fetch(self) -> SchedulerState | None:
        if not self._is_there():
            return None
        _import_extra()
        from gputally.sources.owners.pod_resources import parse_pod_resources

        reply = self._list()
        mark = len(reply), zlib.crc32(reply)
        if not self._last or self._last[0] != mark:
            try:
                assignments = parse_pod_resources(reply)
            except ValueError as error:
                fix = "check that owners.kubelet_socket is the pod-resources socket"
                raise Failure(f"its reply cannot be read ({reason(error)})", fix) from None
            working = Finding(Level.OK, self.name, f"pods' reservations come from {self._socket}")
            held = tuple(each for each in assignments if not self._only_monitors(each.holder))
            self._last = mark, SchedulerState(held, (working,))
        return self._last[1]

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def _only_monitors(self, pod: Holder) -> bool:
        return any(fnmatchcase(f"{pod.owner.name}/{pod.workload}", each) for each in self._monitoring)

    def _is_there(self) -> bool:
        """Whether the socket exists. Raises Failure if it has vanished, or we may not open it."""
        try:
            self._socket.stat()
        except PermissionError:
            raise self._forbidden() from None
        except OSError:
            if not self._seen:
                return False
            self.close()
            raise Failure(f"{self._socket} is gone", "check that the kubelet runs") from None
        self._seen = True
        if not os.access(self._socket, os.W_OK, effective_ids=True):
            raise self._forbidden()
        return True

    def _forbidden(self) -> Failure:
        return Failure(f"{this_user()} may not open {self._socket}", "run as root to see pods' reservations")

    def _list(self) -> bytes:
        """Call the kubelet's List method, and return its encoded reply."""
        import grpc

        options = (*_CHANNEL_OPTIONS, ("grpc.max_receive_message_length", MAX_REPLY_BYTES))
        channel = self._channel or grpc.insecure_channel(f"unix:{quote(str(self._socket))}", options)
        self._channel = channel
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_LIST)
        try:
            return call(b"", timeout=TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            self.close()  # a kept channel backs off for up to two minutes
            if error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED:
                limit = f"{MAX_REPLY_BYTES >> 20} MiB"
                raise Failure(f"it refuses more calls, or its reply is over the limit of {limit}") from None
            cause = error.code().name.lower().replace("_", " ")
            raise Failure(
                f"{self._socket} does not answer ({cause})", "check that the kubelet runs"
            ) from None


def _import_extra() -> None:
    """Load the `kubernetes` extra, which only a host with a kubelet needs. Raises Failure."""
    # gRPC would write its own lines into our log, also at each start of a vendor's tool.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    try:
        import google.protobuf  # noqa: F401
        import grpc  # noqa: F401
    except ImportError:
        raise Failure("reading its socket needs the kubernetes extra", extra_advice("kubernetes")) from None
