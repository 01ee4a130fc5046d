"""Keeps `top` on the screen until `q`, and scrolls what does not fit."""

import os
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, Group
from rich.live import Live
from rich.segment import SegmentLines
from rich.text import Text

from gputally.stack.top.exporters import WatchedExporters
from gputally.stack.top.picture import details, summary

_TICK_SECONDS = 0.25
_LINES = {b"j": 1, b"[B": 1, b"OB": 1, b"k": -1, b"[A": -1, b"OA": -1}
_PAGES = {b" ": 1, b"[6~": 1, b"b": -1, b"[5~": -1}


def keep_showing(console: Console, exporters: WatchedExporters) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the terminal is put back
    with (
        suppress(KeyboardInterrupt),
        _single_keys(),
        Live(console=console, screen=True, auto_refresh=False) as live,
    ):
        first, drawn, sent = 0, None, None
        while True:
            boxes, waiting = exporters.boxes(), exporters.waiting()
            if drawn != (state := (boxes, waiting, console.size)):
                drawn, options = state, console.options.update(height=None)
                top = console.render_lines(summary(boxes), options)
                asking = [Text(f"\nAsking {', '.join(waiting)}", "dim")] if waiting else []
                lines = console.render_lines(Group(details(boxes, console.width), *asking), options)
            room = max(1, console.height - len(top) - 1)
            first = max(0, min(first, len(lines) - room))
            shown = lines[first : first + room]
            place = f"{first + 1}-{first + len(shown)} of {len(lines)} ↑↓ · " if len(lines) > room else ""
            foot = Text(f"{time.strftime('%H:%M:%S')} · {place}q quits", "dim", no_wrap=True)
            if sent != (screen := (top, shown, room, foot)):  # nothing is sent over ssh twice
                sent, body = screen, [*top, *shown, *[[]] * (room - len(shown))]
                live.update(Group(SegmentLines(body, new_lines=True), foot), refresh=True)
            keys = _keys()
            if b"q" in keys:
                return
            first += sum(keys.count(key) * step for key, step in _LINES.items())
            first += sum(keys.count(key) * step * room for key, step in _PAGES.items())


def _keys() -> bytes:
    """What is typed within one tick. A terminal that has gone types `q`."""
    keyboard = [sys.stdin] if sys.stdin.isatty() else []
    if not select.select(keyboard, [], [], _TICK_SECONDS)[0]:
        return b""
    return os.read(sys.stdin.fileno(), 1024) or b"q"


@contextmanager
def _single_keys() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    # A shell that takes the terminal at Ctrl-Z hands it back in its own mode.
    signal.signal(signal.SIGCONT, lambda *_: tty.setcbreak(sys.stdin))
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
