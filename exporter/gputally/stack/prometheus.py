"""Starts and supervises the local Prometheus."""

import http.client
import logging
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from gputally.common.child_process import dying_with_us
from gputally.common.errors import Failure, UsageFailure
from gputally.common.files import write_whole
from gputally.common.monotonic_event import MonotonicEvent
from gputally.common.values import Address, format_duration
from gputally.config.up import UpConfig
from gputally.expose.web.server import address_family, busy_port

log = logging.getLogger(__name__)

STOP_SECONDS = 20
LONGEST_PAUSE_SECONDS = 60


def data_folder(state_dir: Path) -> Path:
    return state_dir / "prometheus" / "data"


def find_binary(name: str) -> str:
    if found := shutil.which(os.path.expanduser(name)):
        return os.path.abspath(found)
    raise UsageFailure(
        f"There is no program {name}",
        "install Prometheus (`apt install prometheus`, or from prometheus.io), "
        "name it with --prometheus.binary, or use ./scripts/run, which gets it on Debian",
    )


def claim_address(address: Address, flag: str) -> Address:
    """Fail early on a busy port, and turn port 0 into a real one."""
    try:
        with socket.create_server(address, family=address_family(address)) as probe:
            return Address(address.host, probe.getsockname()[1])
    except OSError as error:
        error.strerror = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise busy_port(address, error, flag) from None


class LocalPrometheus:
    """The Prometheus child process.

    Use it from one long-lived thread, since the child dies with that thread.
    """

    def __init__(self, config: UpConfig, state_dir: Path, flags: Sequence[str] = ()) -> None:
        self._config, self._flags = config, flags
        self._binary = find_binary(config.binary)
        self._data = data_folder(state_dir)
        self._settings_file = self._data.with_name("prometheus.yml")
        self.log_file = self._data.with_name("prometheus.log")
        self._address = claim_address(config.listen_address, "--prometheus.listen-address")
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0
        self._pause = 0.0
        self._restart_at: float | None = None
        self.started = False
        self.trouble: Failure | None = None  # why it is not running now, once it has been

    @property
    def address(self) -> Address:
        return self._address.from_this_host

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    def start(self, settings: Mapping[str, object], stop: MonotonicEvent) -> None:
        """Return once it is ready, or when `stop` is set."""
        self._data.mkdir(parents=True, exist_ok=True)
        write_whole(self._settings_file, yaml.safe_dump(settings, sort_keys=False).encode(), mode=0o600)
        process = self._spawn()
        while not self._ready() and not stop.wait(0.1):
            if process.poll() is not None:
                raise Failure(f"Prometheus did not start ({self._exit_reason()})", f"see {self.log_file}")
        self.started = True

    def keep_running(self) -> None:
        """Restart it if it has exited, after a pause that grows while it keeps crashing."""
        if self._process is None:
            return
        if self._process.poll() is None:
            if self.trouble and self._ready():
                self.trouble = None
            return
        now = time.monotonic()
        if self._restart_at is None:
            crashing = now - self._started_at < LONGEST_PAUSE_SECONDS
            self._pause = min(2 * self._pause + 1, LONGEST_PAUSE_SECONDS) if crashing else 1
            self._restart_at = now + self._pause
            self.trouble = Failure(
                f"it ended ({self._exit_reason()}), so no history is being stored",
                f"it is started again within a minute; if that fails too, see {self.log_file}",
            )
        elif now >= self._restart_at:
            self._restart_at = None
            try:
                self._spawn()
            except OSError as error:
                log.error("prometheus: it cannot be started (%s)", error.strerror)

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()

    def _spawn(self) -> subprocess.Popen[bytes]:
        command = [
            self._binary,
            f"--config.file={self._settings_file}",
            f"--storage.tsdb.path={self._data}",
            f"--storage.tsdb.retention.time={format_duration(self._config.retention)}",
            f"--web.listen-address={self._address}",
            "--log.level=warn",
            *self._flags,
        ]
        self._started_at = time.monotonic()
        with self.log_file.open("wb") as output:
            # In a session of its own, so that Ctrl-C reaches us alone and we stop things in order.
            self._process = subprocess.Popen(
                dying_with_us(command),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return self._process

    def _ready(self) -> bool:
        connection = http.client.HTTPConnection(*self.address, timeout=2)
        try:
            connection.request("GET", "/-/ready")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()

    def _exit_reason(self) -> str:
        status = self._process.returncode if self._process else 0
        if status < 0:
            return f"signal {-status}"
        try:
            lines = self.log_file.read_text(errors="replace").strip().splitlines() or [""]
        except OSError:
            lines = [""]
        # Its last line on a bad rule names no file.
        line = next((line for line in lines if "loading groups failed" in line), lines[-1])
        return line.rpartition("err=")[2].strip('"').replace('\\"', '"')[:300] or f"exit status {status}"
