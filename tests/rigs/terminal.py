"""A program in a real pseudo-terminal, with pyte to show what a person would see."""

import contextlib
import fcntl
import os
import select
import signal
import struct
import subprocess
import termios

import pyte

from tests.rigs.programs import wait_until


class Terminal(contextlib.ExitStack):
    """`raw` has every byte that the program has written."""

    def __init__(self, command, env, *, columns, lines):
        super().__init__()
        self._master, self.tty = os.openpty()
        self.callback(os.close, self._master)
        self.callback(os.close, self.tty)
        self.screen, self.raw = pyte.Screen(columns, lines), b""
        self._stream = pyte.ByteStream(self.screen)
        self._set_size(columns, lines)
        env = {name: value for name, value in env.items() if name != "COLUMNS"} | {"TERM": "xterm-256color"}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            stdin=self.tty,
            stdout=self.tty,
            stderr=self.tty,
            env=env,
        )
        self.callback(self.process.wait)
        self.callback(self.process.kill)

    @property
    def lines(self):
        """What is on the screen now, with runs of spaces as one."""
        while select.select([self._master], [], [], 0.05)[0]:
            self.raw += (data := os.read(self._master, 1 << 16))
            self._stream.feed(data)
        return [" ".join(line.split()) for line in self.screen.display]

    def shows(self, text):
        """Wait until a line has the text, and return all the lines."""
        try:
            return wait_until(lambda: any(text in line for line in self.lines) and self.lines, text)
        except AssertionError as error:
            error.add_note("\n".join(self.screen.display))
            raise

    def type(self, keys):
        os.write(self._master, keys)

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        self._set_size(columns, lines)
        self.process.send_signal(signal.SIGWINCH)

    def exit_status(self):
        wait_until(lambda: self.lines and self.process.poll() is not None, "it to end")
        return self.process.returncode

    def _set_size(self, columns, lines):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))
