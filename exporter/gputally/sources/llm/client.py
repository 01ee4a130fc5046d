"""The HTTP client for one backend. It follows no redirect and uses no proxy, so the key reaches nobody else.

Each request has its own connection, since a kept one would hold one of llama-server's few threads for ever.
"""

import functools
import http.client
import io
import socket
import ssl
import time
from pathlib import Path
from typing import Any, cast

from gputally import __version__
from gputally.common.errors import UsageFailure, reason
from gputally.common.files import pem_file, read_secret, read_text
from gputally.common.values import Address
from gputally.config.llm import Endpoint
from gputally.sources.llm.readings import BackendFailure, HttpReply, NoAnswer, State

REPLY_SECONDS = 5.0
MAX_REPLY_BYTES = 8 << 20


class BackendClient:
    def __init__(self, endpoint: Endpoint, key_file: Path | None = None, ca_file: Path | None = None) -> None:
        self._endpoint, self._key_file, self._ca_file = endpoint, key_file, ca_file

    def request(self, path: str, *, post: bytes | None = None, timeout_factor: float = 1) -> HttpReply:
        """GET a path, or POST to it. Raises BackendFailure.

        The whole reply must arrive within `timeout_factor` times REPLY_SECONDS.
        """
        seconds = REPLY_SECONDS * timeout_factor
        try:
            return self._exchange(path, post, time.monotonic() + seconds)
        except ConnectionRefusedError:
            raise BackendFailure(
                "nothing listens there", "start it, or correct its url and restart gputally", stopped=True
            ) from None
        except TimeoutError:
            fix = "see whether it is frozen or a firewall is in the way"
            raise NoAnswer(f"it does not answer within {seconds:g} s", fix) from None
        except ssl.SSLCertVerificationError as error:
            fix = "use a host name that the certificate covers, and put its issuer's certificate in ca_file"
            raise BackendFailure(f"its certificate is refused ({error.verify_message})", fix) from None
        except (ssl.SSLError, http.client.HTTPException, ConnectionResetError):
            fix = "see whether it is stopping, and whether its url needs http:// or https://"
            raise BackendFailure("it does not send a complete HTTP reply", fix) from None
        except (OSError, ValueError) as error:
            raise BackendFailure(f"it cannot be reached ({reason(error)})", "check its url") from None

    def beside(self, port: int, host: str | None = None) -> "BackendClient":
        """A client for a server that this one started, by default on the same host. It sends no key."""
        return BackendClient(Endpoint("http", Address(host or self._endpoint.address.host, port)))

    def under(self, prefix: str) -> "BackendClient":
        """This client, with another path prefix."""
        return BackendClient(self._endpoint._replace(prefix=prefix), self._key_file, self._ca_file)

    def _exchange(self, path: str, post: bytes | None, deadline: float) -> HttpReply:
        scheme, address, prefix = self._endpoint
        with socket.create_connection(address, _left(deadline)) as plain:
            if plain.getsockname() == plain.getpeername():
                # Connecting to a closed ephemeral port can connect a socket to itself.
                raise ConnectionRefusedError
            with self._secured(plain, deadline) if scheme == "https" else plain as stream:
                connection = http.client.HTTPConnection(*address)
                connection.sock = cast(socket.socket, _DeadlineSocket(stream, deadline))
                connection.request("POST" if post else "GET", prefix + path, post, self._headers())
                with connection.getresponse() as response:
                    headers = {name.lower(): value for name, value in response.getheaders()}
                    return HttpReply(path.partition("?")[0], response.status, headers, _body(response))

    def _secured(self, plain: socket.socket, deadline: float) -> ssl.SSLSocket:
        try:
            context = _tls_context(read_text(self._ca_file) if self._ca_file else None)
        except (UsageFailure, OSError):
            fix = "name a readable PEM file in ca_file"
            raise BackendFailure(f"no certificate can be read from {self._ca_file}", fix) from None
        plain.settimeout(_left(deadline))
        return context.wrap_socket(plain, server_hostname=self._endpoint.address.host)

    def _headers(self) -> dict[str, str | bytes]:
        headers: dict[str, str | bytes] = {"Connection": "close", "User-Agent": f"gputally/{__version__}"}
        if self._key_file:
            try:
                headers["Authorization"] = f"Bearer {read_secret(self._key_file)}".encode()
            except UsageFailure as error:
                raise BackendFailure(
                    f"its key is unusable. {error.cause}", error.fix, State.UNAUTHORIZED
                ) from None
        return headers


class _DeadlineSocket(io.RawIOBase):
    """Gives http.client one deadline and a size limit for the whole reply. Its own timeout is per read."""

    def __init__(self, stream: socket.socket, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline
        self._received = 0

    def sendall(self, data: bytes) -> None:
        self._stream.settimeout(_left(self._deadline))
        self._stream.sendall(data)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_DeadlineSocket(self._stream, self._deadline))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._stream.settimeout(_left(self._deadline))
        size = self._stream.recv_into(buffer)
        self._received += size
        if self._received > MAX_REPLY_BYTES:
            problem = f"its reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MiB"
            raise BackendFailure(problem, "check that the url is that of an LLM server")
        return size


def _body(response: http.client.HTTPResponse) -> bytes:
    # Read in pieces, or http.client would allocate whatever length the server claims.
    body = io.BytesIO()
    while piece := response.read1(1 << 16):
        body.write(piece)
    if response.length:
        raise http.client.IncompleteRead(b"")  # a number cut short would read as a restart
    return body.getvalue()


def _left(deadline: float) -> float:
    """The seconds until `deadline`. Raises TimeoutError once it has passed."""
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


@functools.lru_cache(maxsize=32)
def _tls_context(certificates: str | None) -> ssl.SSLContext:
    if certificates is None:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with pem_file(certificates) as path:
        context.load_verify_locations(path)
    return context
