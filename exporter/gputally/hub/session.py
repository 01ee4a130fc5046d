"""Makes calls to the Hub under one deadline. They run in a child process, which is killed at the deadline."""

import math
import os
import random
import select
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self, TypeVar

import msgspec

from gputally.common.child_process import module_command
from gputally.common.monotonic_event import MonotonicEvent
from gputally.common.values import format_duration
from gputally.hub.messages import Answer, Call, CallError, Refused

T = TypeVar("T")

MAX_TRIES = 7
FIRST_PAUSE = 0.5  # doubled after each try
MAX_REQUEST_SECONDS = 90.0  # the Hub itself gives a commit 60 s
MAX_ANSWER_BYTES = 256 << 20
_CANCEL_CHECK = 0.2


class Session:
    """A worker process and a time budget, which only calls and pauses use up.

    Only `cancel` is thread-safe.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = self._left = seconds
        self._worker: subprocess.Popen[bytes] | None = None
        self._cancelled = MonotonicEvent()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def cancel(self) -> None:
        """Make the present call and all later ones fail at once."""
        self._cancelled.set()

    def close(self) -> None:
        """End the worker. A later call starts another."""
        if worker := self._worker:
            self._worker = None
            with suppress(BrokenPipeError), worker:
                worker.kill()

    def call(self, function: str, kind: type[T], /, *, within: float = math.inf, **arguments: object) -> T:
        """Run `module:name` in the worker, once. Raises Refused."""
        started, allowed = time.monotonic(), min(self._left, within)
        request_timeout = min(MAX_REQUEST_SECONDS, self._seconds / 3, within)
        try:
            request = msgspec.json.encode(Call(function, arguments, request_timeout))
            answer = msgspec.json.decode(self._exchange(request, started + allowed), type=Answer)
        except TimeoutError:
            self.close()
            limit = format_duration(min(self._seconds, within))
            raise Refused(CallError(f"it was not done within {limit}", transient=True)) from None
        except (OSError, msgspec.DecodeError):
            self.close()
            raise Refused(CallError("its client stopped unexpectedly", transient=True)) from None
        finally:
            self._left -= time.monotonic() - started
        if answer.error:
            raise Refused(answer.error)
        try:
            return msgspec.json.decode(answer.result, type=kind)
        except msgspec.ValidationError:
            raise Refused(CallError("its answer was not understood")) from None

    def retrying(self, attempt: Callable[[], T], tries: int = MAX_TRIES) -> T:
        """Call `attempt` again after a transient error, while the deadline allows. Raises Refused."""
        for number in range(tries - 1):
            try:
                return attempt()
            except Refused as refused:
                # Random, so that sites whose commits collided do not collide again.
                pause = refused.error.wait + FIRST_PAUSE * 2**number * random.uniform(0.5, 1)
                if not refused.error.transient or pause >= self._left or self._cancelled.wait(pause):
                    raise
                self._left -= pause
        return attempt()

    def _exchange(self, request: bytes, deadline: float) -> bytearray:
        unsent, answer = memoryview(request + b"\n"), bytearray()
        while not answer.endswith(b"\n"):
            left = deadline - time.monotonic()
            if left <= 0 or self._cancelled.is_set():
                raise TimeoutError
            requests, answers = self._pipes()
            poll = select.poll()
            poll.register(*((requests, select.POLLOUT) if unsent else (answers, select.POLLIN)))
            if not poll.poll(min(left, _CANCEL_CHECK) * 1000):
                continue
            if unsent:
                unsent = unsent[os.write(requests, unsent[: select.PIPE_BUF]) :]
            elif chunk := os.read(answers, 1 << 16):
                answer += chunk
            else:
                raise BrokenPipeError
            if len(answer) > MAX_ANSWER_BYTES:
                self.close()
                raise Refused(CallError(f"its answer is over our limit of {MAX_ANSWER_BYTES >> 20} MiB"))
        return answer

    def _pipes(self) -> tuple[int, int]:
        self._worker = self._worker or subprocess.Popen(
            module_command("gputally.hub.worker"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # the client's logs may quote headers
            start_new_session=True,  # so that Ctrl-C does not end it before a last push
            env={"HF_HUB_DISABLE_TELEMETRY": "1", **os.environ, "HF_HUB_DISABLE_PROGRESS_BARS": "1"},
        )
        assert self._worker.stdin
        assert self._worker.stdout
        return self._worker.stdin.fileno(), self._worker.stdout.fileno()
