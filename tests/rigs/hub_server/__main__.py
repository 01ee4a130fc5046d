"""The HTTP server, with its faults and its log of requests."""

import json
import re
import socket
import struct
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from tests.rigs.hub_server import datasets, jobs, xet  # noqa: F401 - they add their routes
from tests.rigs.hub_server.common import ROUTES, Refuse, route, site

LOCK = threading.RLock()
FAULTS, LOG = [], []


@route("GET POST", "/_mock/(log|config|faults)")
def control(request, what):
    if what == "log":
        seen, LOG[:] = LOG[:], []
        return seen
    if what == "config":
        vars(site).update(request.json())
    else:
        FAULTS[:] = request.json()
    return {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def json(self):
        return json.loads(self.body)

    def flag(self, name, default=False):
        return self.query.get(name, [str(default)])[0].lower() in ("true", "1")

    def need(self, writing=False):
        if not self.token:
            raise Refuse(401, "a token is needed")
        if writing and self.token != "hf_write":
            raise Refuse(403, "this token cannot write")

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length") or 0))
        parts = []
        while size := int(self.rfile.readline().split(b";")[0], 16):
            parts.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(parts)

    def take_fault(self):
        with LOCK:
            for fault in [] if self.route.startswith("/_mock/") else FAULTS:
                if fault.get("times", 1) and re.search(fault["match"], f"{self.command} {self.route}"):
                    if fault.get("skip"):
                        fault["skip"] -= 1
                        continue
                    fault["times"] = fault.get("times", 1) - 1
                    return str(fault["kind"]), fault.get("seconds", 1)
        return "", 0

    def answer(self, kind, seconds):
        try:
            if kind == "ratelimit":
                raise Refuse(429, "injected", headers={"RateLimit": f'"api";r=0;t={seconds}'})
            if kind.isdigit():
                raise Refuse(int(kind), "injected", headers={"Retry-After": seconds} if kind == "429" else {})
            if self.token not in ("", "hf_write", "hf_read") and not self.route.startswith("/_"):
                # The client matches this text.
                raise Refuse(401, "Invalid credentials in Authorization header")
            for methods, pattern, handler in ROUTES:
                if self.command in methods and (m := pattern.fullmatch(self.route)):
                    with LOCK:
                        out = handler(self, *(g and unquote(g) for g in m.groups()))
                    return out if isinstance(out, tuple) else (200, out, {})
            raise Refuse(404, "not mocked")
        except Refuse as e:
            return e.reply
        except (LookupError, ValueError, TypeError, OSError, struct.error) as e:
            return Refuse(400, f"cannot use this request: {e!r}"[:200]).reply

    def serve(self):
        url = urlsplit(self.path)
        self.route, self.query, self.body = url.path, parse_qs(url.query), self.read_body()
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        kind, seconds = self.take_fault()
        if kind == "hang":
            time.sleep(seconds)
        status, body, head = (0, b"", {}) if kind == "drop" else self.answer(kind, seconds)
        if kind == "500_after":
            status, body, head = Refuse(500, "injected after the work was done").reply
        if not self.route.startswith("/_mock/"):
            LOG.append(
                {
                    "method": self.command,
                    "path": self.path,
                    "status": status,
                    "fault": kind,
                    "bytes": len(self.body),
                    "auth": bool(self.token),
                }
            )
        if kind.startswith("drop"):
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        if isinstance(body, (dict, list)):
            body, head = json.dumps(body).encode(), {"Content-Type": "application/json", **head}
        self.send_response(status)
        extra = {"Content-Length": len(body)} if isinstance(body, bytes) else {"Connection": "close"}
        if self.close_connection:  # or the client would try to use it again
            extra["Connection"] = "close"
        for name, value in {**head, **extra}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if not isinstance(body, bytes):
            for event in body:
                self.wfile.write(event)
                time.sleep(1)
        elif self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = serve  # noqa: N815 - the names that http.server calls


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, address)


if __name__ == "__main__":
    site.root = Path(sys.argv[2]).resolve()
    site.root.mkdir(parents=True, exist_ok=True)
    server = Server(("127.0.0.1", int(sys.argv[1])), Handler)
    site.url = f"http://127.0.0.1:{server.server_port}"
    server.serve_forever()
