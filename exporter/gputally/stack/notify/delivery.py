"""Hands messages to Apprise in a child process, which is killed at a deadline.

URLs reach it on its standard input, and only words of our own come back.
"""

import os
import select
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

import msgspec

from gputally.common.child_process import module_command
from gputally.common.errors import Failure, reason
from gputally.common.values import format_duration

DELIVERY_SECONDS = 60.0
STOP_SECONDS = 5.0  # how long a stop waits for receipts; a message with none is sent again later
TRY_IT = "try it with `gputally check notify --send`"

Tone = Literal["info", "success", "warning", "failure"]


class Message(msgspec.Struct, frozen=True):
    """One notification. It is plain text, which no service may take for markup."""

    title: str
    body: str
    tone: Tone = "info"
    attachment: str | None = None  # a file's path


class Parcel(msgspec.Struct):
    url: str
    message: Message | None  # with none, the URL is only checked

    def __repr__(self) -> str:
        return "Parcel(...)"


class Receipt(msgspec.Struct):
    """What became of one parcel."""

    number: int
    cause: str = ""
    fix: str = ""
    in_part: bool = False  # it failed, but some of the URL's recipients have it
    service: str = ""

    @property
    def failure(self) -> Failure | None:
        return Failure(self.cause, self.fix) if self.cause else None

    @property
    def settled(self) -> bool:
        """Whether it must not be sent again."""
        return self.in_part or not self.cause


def deliver(parcels: Sequence[Parcel], seconds: float = DELIVERY_SECONDS) -> Iterator[Receipt]:
    """Send them side by side, and yield a receipt for each as soon as it is known."""
    waiting, cause = set(range(len(parcels))), "the sender stopped unexpectedly"
    try:
        for line in _answers(msgspec.json.encode(parcels), seconds) if parcels else ():
            receipt = msgspec.json.decode(line, type=Receipt)
            waiting.discard(receipt.number)
            yield receipt
    except TimeoutError:
        cause = f"no answer in {format_duration(seconds)}"
    except OSError as error:
        cause = f"the sender could not run ({reason(error)})"
    yield from (Receipt(number, cause, TRY_IT) for number in sorted(waiting))


def _answers(request: bytes, seconds: float) -> Iterator[bytes]:
    deadline = time.monotonic() + seconds
    worker = subprocess.Popen(
        module_command("gputally.stack.notify.worker"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # Apprise's logs and tracebacks quote URLs
        start_new_session=True,
    )
    assert worker.stdin
    assert worker.stdout
    with suppress(BrokenPipeError), worker:
        try:
            worker.stdin.write(request)
            worker.stdin.close()
            poll, unread = select.poll(), b""
            poll.register(worker.stdout, select.POLLIN)
            while poll.poll(max(0.0, deadline - time.monotonic()) * 1000):
                if not (chunk := os.read(worker.stdout.fileno(), 1 << 16)):
                    return
                *lines, unread = (unread + chunk).split(b"\n")
                yield from lines
            raise TimeoutError
        finally:
            worker.kill()
