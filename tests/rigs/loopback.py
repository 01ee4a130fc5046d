"""HTTP servers inside the test's process."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


class Handler(BaseHTTPRequestHandler):
    def read_body(self):
        return self.rfile.read(int(self.headers["Content-Length"] or 0))

    def send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    """It serves from when it is made. Use it in a `with`, whose end sets `closing` for handlers that hang."""

    def __init__(self, handler, *, port=0, tls=None):
        super().__init__(("127.0.0.1", port), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Scripted(Server):
    """Gives each of `replies` in turn, whatever is asked, and the last for ever.

    One is the arguments of `Handler.send`, or a function of the handler. `requests` has the handlers.
    """

    def __init__(self, *replies, tls=None):
        self.replies, self.requests = list(replies), []
        super().__init__(_ScriptedHandler, tls=tls)
        self.url = f"{'https' if tls else 'http'}://{self.address}"


class _ScriptedHandler(Handler):
    def do_POST(self):
        self.form = parse_qs(f"{urlsplit(self.path).query}&{self.read_body().decode()}")
        self.server.requests.append(self)
        reply = self.server.replies[min(len(self.server.requests), len(self.server.replies)) - 1]
        with contextlib.suppress(OSError):
            reply(self) if callable(reply) else self.send(*reply)

    do_GET = do_POST  # noqa: N815


def hangs(handler):
    """A reply that never comes."""
    handler.server.closing.wait(120)
