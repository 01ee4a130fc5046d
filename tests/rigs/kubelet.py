"""A kubelet's pod-resources service: a real gRPC server on a Unix socket."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def field(number, *parts):
    """A protobuf string or message."""
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    size, length = len(body), b""
    while size > 0x7F:
        length += bytes([size & 0x7F | 0x80])
        size >>= 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + body


def container(*ids, resource="nvidia.com/gpu"):
    topology = field(3, field(1, b"\x08\x01"))
    devices = field(2, field(1, resource), *(field(2, each) for each in ids), topology)
    return field(3, field(1, "main"), devices, field(3, bytes(range(8))))


def claim(driver, device):
    resource = field(4, field(2, driver), field(3, "node-1"), field(4, device))
    return field(3, field(1, "main"), field(5, field(2, "claim"), field(3, "default"), resource))


def pod(namespace, name, *containers):
    return field(1, field(1, name), field(2, namespace), *containers)


class Kubelet:
    """Its socket is in a folder of its own, as a test's folder may be too long a path for one."""

    def __init__(self, *pods):
        self._folder = tempfile.TemporaryDirectory(prefix="kubelet-")
        self.socket = Path(self._folder.name) / "kubelet.sock"
        self.reply = b"".join(pods)
        self.calls = 0
        self.answering = threading.Event()
        self.answering.set()
        self.start()

    def start(self):
        def list_pods(request, context):
            self.calls += 1
            self.answering.wait(60)
            return self.reply

        handlers = {"List": grpc.unary_unary_rpc_method_handler(list_pods)}
        service = grpc.method_handlers_generic_handler("v1.PodResourcesLister", handlers)
        self._server = grpc.server(ThreadPoolExecutor(2), [service])
        self._server.add_insecure_port(f"unix:{self.socket}")
        self._server.start()

    def stop(self):
        self.answering.set()
        self._server.stop(None).wait()
        self.socket.unlink(missing_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        self._folder.cleanup()
