"""A real nginx in front of some loopback ports."""

import os
import signal
import socket
from pathlib import Path

from tests.rigs.programs import Program, free_port, require

_COMBINED = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent '
    '"$http_referer" "$http_user_agent"'
)
# What follows `log_format NAME` in nginx's configuration.
FORMATS = {
    "combined": f"'{_COMBINED}'",
    "timed": f"'{_COMBINED} $request_time'",
    "pipe": "'$time_iso8601|$request_method|$request_uri|$status|$body_bytes_sent|$request_time'",
    "json": (
        """escape=json '{"time":"$time_iso8601","method":"$request_method","uri":"$request_uri",'"""
        """ '"status":"$status","body_bytes_sent":"$body_bytes_sent","request_time":"$request_time",'"""
        """ '"upstream_addr":"$upstream_addr","upstream_status":"$upstream_status",'"""
        """ '"upstream_header_time":"$upstream_header_time",'"""
        """ '"upstream_response_time":"$upstream_response_time",'"""
        """ '"request_completion":"$request_completion"}'"""
    ),
}


class Nginx(Program):
    """Balances over `ports` in turn, and tries the next when one is dead. With none it answers 200 itself.

    `log_format` is a key of FORMATS, or what follows `log_format NAME`. The log is `self.access_log`, and
    `more_logs` maps further paths to their formats. Starting it logs no request.
    """

    def __init__(self, folder, ports=(), *, log_format="json", access_log=None, more_logs=None, server=""):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.access_log = Path(access_log or folder / "access.log")
        self._logs = {self.access_log: log_format, **(more_logs or {})}
        (folder / "nginx.conf").write_text(self._config(folder, ports, server))
        command = [require("nginx"), "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf"]
        super().__init__(command, folder / "nginx.out")
        self.wait_until_ready(self._listening)

    def reopen(self):
        """What logrotate asks for after it has moved a log. Returns once nginx writes to the new files."""
        self.process.send_signal(signal.SIGUSR1)

        def reopened():
            held = {os.stat(link).st_ino for link in Path(f"/proc/{self.pid}/fd").iterdir()}
            return all(os.stat(path).st_ino in held for path in self._logs)

        self.wait_until(reopened, "nginx to reopen its logs", every=0.02)

    def __exit__(self, *exception):
        # nginx logs a request after it has sent the reply, so a kill could leave the last one unlogged.
        try:
            self.stop()
        finally:
            self.kill()

    def _listening(self):
        socket.create_connection(("127.0.0.1", self.port), timeout=10).close()
        return True

    def _config(self, folder, ports, server):
        logs = "\n".join(
            f"log_format f{number} {FORMATS.get(name, name)}; access_log {path} f{number};"
            for number, (path, name) in enumerate(self._logs.items())
        )
        temporary = "\n".join(
            f"{kind}_temp_path {folder / kind};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        servers = " ".join(f"server 127.0.0.1:{port} max_fails=0;" for port in ports)
        proxy = "proxy_pass http://pool; proxy_buffering off; proxy_http_version 1.1;"
        return f"""
            {"user root root;" if os.geteuid() == 0 else ""}
            daemon off;
            master_process off;
            pid {folder / "nginx.pid"};
            events {{}}
            http {{
                {logs}
                {temporary}
                keepalive_requests 100000;
                proxy_read_timeout 300s;
                {f"upstream pool {{ {servers} }}" if ports else ""}
                server {{
                    listen 127.0.0.1:{self.port};
                    location / {{ {proxy if ports else "return 200 ok;"} }}
                    {server}
                }}
            }}
        """
