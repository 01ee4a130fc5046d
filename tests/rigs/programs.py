"""Finding, starting and ending programs."""

import contextlib
import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_held_ports = []


def missing(what):
    """Skip the test, except in CI, where nothing may be left out quietly."""
    if os.environ.get("CI") == "true":
        pytest.fail(what)
    pytest.skip(what)


def require(program):
    path = shutil.which(program, path=f"{os.environ['PATH']}:{ROOT / '.tools/bin'}")
    return path or missing(f"{program} is not installed: ./scripts/test gets it")


def isolated(*command, flags="-rn", addresses=()):
    """In a network of its own, with nothing but loopback."""
    unshare = ["unshare", flags, *(["--mount-proc", "--kill-child"] if "p" in flags else [])]
    if subprocess.run([*unshare, "ip", "link"], capture_output=True, check=False).returncode:
        pytest.skip("this needs iproute2, and a kernel that gives users namespaces")
    steps = ["ip link set lo up", *(f"ip address add {address}/32 dev lo" for address in addresses)]
    return [*unshare, "sh", "-c", " && ".join([*steps, 'exec "$@"']), "sh", *command]


def free_port(count=1):
    """The first of `count` loopback ports in a row, which no other test gets while this process lives.

    They lie below the kernel's own range, so a stopped server's port stays closed.
    """
    locks = Path(tempfile.gettempdir()) / f"gputally-test-ports-{os.getuid()}"
    locks.mkdir(exist_ok=True)
    for _ in range(1000):
        first = random.SystemRandom().randrange(15000, 32000 - count)
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            for port in range(first, first + count):
                fcntl.flock(held.enter_context((locks / str(port)).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
            _held_ports.append(held.pop_all())
            return first
    raise RuntimeError("no free ports")


def wait_until(condition, what="the condition", *, timeout=60, every=0.1):
    """Return the condition's first true value. An OSError, such as a refused connection, means not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := condition():
                return last
        except OSError as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}; last saw {last!r}")
        time.sleep(every)


class Program:
    """A child in a process group of its own, with its output in a file. Use it in a `with`."""

    def __init__(self, command, log, **options):
        self.log = Path(log)
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )
        self.pid = self.process.pid

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    @property
    def peak_mib(self):
        return int(Path(f"/proc/{self.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    def wait_until(self, condition, what="it to start", **options):
        def met():
            assert self.process.poll() is None, f"it exited with {self.process.returncode}:\n{self.output}"
            return condition()

        return wait_until(met, what, **options)

    def wait_until_ready(self, condition, **options):
        """For a constructor, where no `with` would end a program that never gets ready."""
        try:
            self.wait_until(condition, **options)
        except BaseException:
            self.kill()
            raise

    def stop(self, number=signal.SIGTERM, timeout=30):
        """Signal the program alone, and return its exit status."""
        self.process.send_signal(number)
        return self.process.wait(timeout)

    def kill(self):
        """End it and its children at once."""
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
