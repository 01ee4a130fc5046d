"""Runs a vendor's command-line tool within limits of time and output, and parses the numbers it prints."""

import os
import re
import select
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from gputally.common.child_process import dying_with_us
from gputally.common.errors import Failure, reason
from gputally.common.this_user import this_user

TIMEOUT_SECONDS = 15.0
MAX_OUTPUT_BYTES = 4 << 20

_QUANTITY = re.compile(r"\(?([0-9]{1,20}(?:\.[0-9]{1,20})?) ?[A-Za-z%]{0,3}\)?")


class ToolFailed(Failure):
    def __init__(self, tool: str, cause: str) -> None:
        super().__init__(cause, f"run {tool} as {this_user()} to see why")


class ToolExited(ToolFailed):
    def __init__(self, tool: str, status: int, output: str) -> None:
        super().__init__(tool, f"fails with exit status {status}")
        self.output = output


class Tool:
    """A vendor's tool. `run` may block, so call it through `Polled`."""

    def __init__(self, name: str, *folders: str, timeout: float = TIMEOUT_SECONDS) -> None:
        """`folders` are searched after PATH."""
        self.name, self._folders, self._timeout = name, folders, timeout

    def path(self) -> str | None:
        return shutil.which(self.name, path=os.pathsep.join([*os.get_exec_path(), *self._folders]))

    def run(self, *arguments: str, enough: Callable[[str], bool] | None = None) -> str:
        """Run it and return its output.

        A tool that prints for ever is stopped once `enough` is true. Raises Failure.
        """
        command = dying_with_us([self.path() or self.name, *arguments])
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"LC_ALL": "C"},
                start_new_session=True,
            )
        except OSError as error:
            raise Failure(f"cannot be started ({reason(error)})") from None
        # Leaving the block waits for the process, so no second one starts while it is stuck in the driver.
        with process:
            try:
                return self._output(process, enough)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)

    def _output(self, process: subprocess.Popen[bytes], enough: Callable[[str], bool] | None) -> str:
        assert process.stdout
        deadline = time.monotonic() + self._timeout
        late = ToolFailed(self.name, f"does not answer within {self._timeout:g} s")
        waiter = select.poll()
        waiter.register(process.stdout, select.POLLIN)
        output = bytearray()
        while True:
            left = deadline - time.monotonic()
            if left <= 0 or not waiter.poll(left * 1000):
                raise late
            if not (chunk := os.read(process.stdout.fileno(), 1 << 16)):
                break
            output += chunk
            if len(output) > MAX_OUTPUT_BYTES:
                raise ToolFailed(self.name, f"prints more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
            if enough:
                if enough(text := output.decode(errors="replace")):
                    return text
                time.sleep(0.05)  # or a flood of short lines would each have all the output parsed again
        try:
            status = process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            raise late from None
        if status:
            raise ToolExited(self.name, status, output.decode(errors="replace"))
        return output.decode(errors="replace")


def unreadable(tool: Tool) -> Failure:
    """The error for output that cannot be parsed. It quotes none of the output, so it is logged only once."""
    return ToolFailed(tool.name, "prints something that cannot be read")


def number(cell: object, scale: float = 1.0, *, most: float = 1e18) -> float | None:
    """Parse `12`, `"12.5 W"` or `{"value": 12}`. None for any form of `N/A`, and for a value above `most`."""
    if isinstance(cell, dict):
        cell = cell.get("value")
    found = _QUANTITY.fullmatch(str(cell).strip())
    return float(found[1]) * scale if found and float(found[1]) <= most else None


def ratio(percent: object) -> float | None:
    """Parse a percentage into a ratio."""
    value = number(percent, most=100)
    return None if value is None else value / 100


def size(cell: object, unit_bytes: int = 1 << 20) -> int | None:
    """Parse a size into bytes."""
    value = number(cell, unit_bytes)
    return None if value is None else round(value)


def first_known(*values: float | None) -> float | None:
    return next((value for value in values if value is not None), None)


def decode_json(text: str) -> Any:
    """Decode a tool's JSON, after any lines of warnings. Raises ValueError."""
    start = re.search(r"^[ \t]*(?:\{|\[\s*[{\]])", text, re.MULTILINE)
    try:
        return msgspec.json.decode(text[start.start() if start else 0 :])
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError("not JSON") from error


def nested(value: object, *keys: str) -> object:
    """The value under `keys`, or None: a tool may put `N/A` in place of any object."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
