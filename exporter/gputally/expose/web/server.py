"""A small web server that idle or slow clients cannot starve."""

import errno
import logging
import os
import select
import shutil
import socket
import socketserver
import ssl
import sys
import threading
import zlib
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from enum import IntEnum
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

from gputally.common.errors import Failure, reason
from gputally.common.values import Address

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 256
SILENCE_SECONDS = 30
MAX_HEADER_BYTES = 64 * 1024


class HttpResponse(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: int = 200
    headers: Mapping[str, str] = {}
    file: BinaryIO | None = None  # sent in place of the body, a piece at a time, and then closed


class HttpRequest(NamedTuple):
    path: str
    authorization: str
    prometheus: str | None  # the client's address, if it sends Prometheus' scrape-timeout header
    accept: str = ""
    query: str = ""  # what follows the ?, not decoded
    client_left: Callable[[], bool] = lambda: False  # for an answer that takes long


App = Callable[[HttpRequest], HttpResponse]


class _Stage(IntEnum):
    """A connection's state, in order of how much would be lost by closing it."""

    ANSWERED = 0
    WAITING_FOR_CLIENT = 1  # for its first request, or to take an answer
    WORKING = 2


def busy_port(address: Address, error: OSError, flag: str) -> Failure:
    """The error for an address that cannot be bound. `flag` is the option that sets it."""
    if error.errno == errno.EADDRINUSE:
        return Failure(
            f"{address} is in use", f"stop what listens there, or choose another address with {flag}"
        )
    return Failure(f"Cannot listen on {address} ({reason(error)})", f"choose another address with {flag}")


def address_family(address: Address) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address.host else socket.AF_INET


class WebServer(socketserver.ThreadingTCPServer):
    """Serves an app with a thread for each connection, up to MAX_CONNECTIONS."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address: Address, app: App, tls: Callable[[], ssl.SSLContext] | None = None) -> None:
        self.app, self._tls = app, tls
        self.address_family = address_family(address)
        self._connections: dict[socket.socket, _Stage] = {}  # the longest quiet first
        self._lock = threading.Lock()
        self._stopping = False
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise busy_port(address, error, "--web.listen-address") from None
        self.address = Address(address.host, self.server_address[1])

    def start(self) -> None:
        threading.Thread(target=self._accept, name="web", daemon=True).start()

    def stop(self) -> None:
        self._stopping = True
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def _accept(self) -> None:
        # Not serve_forever, which wakes twice a second to look for a shutdown.
        while not self._stopping:
            with suppress(OSError, ValueError):
                self.handle_request()

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, client = self.socket.accept()
        if self._tls:
            # The handshake waits for the client, so it is left to the connection's own thread.
            connection = self._tls().wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, client

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Admit a connection. At the limit, close the one with least to lose, the longest quiet first."""
        with self._lock:
            if len(self._connections) >= MAX_CONNECTIONS:
                quiet = min(self._connections, key=self._connections.__getitem__)
                if self._connections[quiet] is _Stage.WORKING:
                    return False
                del self._connections[quiet]
                with suppress(OSError):
                    socket.socket.shutdown(quiet, socket.SHUT_RDWR)
            self._connections[request] = _Stage.WAITING_FOR_CLIENT
        return True

    def mark(self, connection: socket.socket, stage: _Stage) -> None:
        """Record a connection's stage, and that it was active just now."""
        with self._lock:
            if self._connections.pop(connection, None) is not None:
                self._connections[connection] = stage

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._connections.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exception()
        level = logging.DEBUG if isinstance(error, OSError) else logging.ERROR
        log.log(level, "web: a request failed (%r)", error, exc_info=log.isEnabledFor(logging.DEBUG))


class _BoundedLines:
    """Limits the total size of a request's headers. http.server's own limit is a hundred times as much."""

    def __init__(self, file: Any) -> None:
        self._file, self.left = file, MAX_HEADER_BYTES
        self.close = file.close

    def readline(self, limit: int) -> bytes:
        line: bytes = self._file.readline(min(limit, self.left + 1))
        self.left -= len(line)
        if self.left < 0:
            raise ConnectionAbortedError("the request's head is too long")
        return line


class _Handler(BaseHTTPRequestHandler):
    server: WebServer
    protocol_version = "HTTP/1.1"
    timeout = SILENCE_SECONDS
    disable_nagle_algorithm = True

    def setup(self) -> None:
        super().setup()
        self.rfile = self._lines = _BoundedLines(self.rfile)  # type: ignore[assignment]

    def do_GET(self) -> None:
        self._lines.left = MAX_HEADER_BYTES
        self.server.mark(self.connection, _Stage.WORKING)
        try:
            path, _, query = self.path.partition("?")
            server = self.client_address[0] if "X-Prometheus-Scrape-Timeout-Seconds" in self.headers else None
            authorization, accept = self.headers.get("Authorization", ""), self.headers.get("Accept", "")
            request = HttpRequest(unquote(path), authorization, server, accept, query, self._client_left)
            response = self.server.app(request)
        finally:
            # Marked before the answer is sent, so that a client that never reads it can be dropped.
            self.server.mark(self.connection, _Stage.WAITING_FOR_CLIENT)
        with response.file or nullcontext():
            self._send(response)
        self.server.mark(self.connection, _Stage.ANSWERED)

    do_HEAD = do_GET  # noqa: N815 - the library's name

    def _client_left(self) -> bool:
        watch = select.poll()
        watch.register(self.connection, getattr(select, "POLLRDHUP", select.POLLHUP))  # Linux has the first
        return bool(watch.poll(0))

    def _send(self, response: HttpResponse) -> None:
        body, file, headers = response.body, response.file, dict(response.headers)
        if (
            len(body) > 1024
            and "gzip" in self.headers.get("Accept-Encoding", "")
            and "text" in response.content_type
        ):
            body = zlib.compress(body, level=1, wbits=31)
            headers["Content-Encoding"] = "gzip"
        self.send_response_only(HTTPStatus(response.status))
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(os.fstat(file.fileno()).st_size if file else len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        if self.close_connection:
            headers["Connection"] = "close"
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if file:
            shutil.copyfileobj(file, self.wfile)
        else:
            self.wfile.write(body)

    def version_string(self) -> str:
        return "gputally"

    def log_message(self, *arguments: Any) -> None:
        """Requests are not logged: a scrape every few seconds would drown the rest."""
