"""Starts child processes that the kernel kills when we die, even by SIGKILL.

This file, run as a script, asks the kernel for that and then becomes the program. Asking between fork and
exec is not safe in a process that has threads.
"""

import os
import sys
from collections.abc import Sequence

_PR_SET_PDEATHSIG = 1
_SIGKILL = 9


def dying_with_us(command: Sequence[str]) -> list[str]:
    """Wrap a command for `subprocess`. The child is killed when the *thread* that started it ends."""
    return [sys.executable, "-I", "-S", __file__, str(os.getpid()), *command]


def module_command(module: str, *arguments: str) -> list[str]:
    """The command that runs one of our modules as such a child."""
    # -P keeps a folder named gputally in the working directory from shadowing the package.
    return dying_with_us([sys.executable, "-P", "-m", module, *arguments])


def _become(parent: str, *command: str) -> None:
    import ctypes

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, _SIGKILL)
    if os.getppid() != int(parent):
        sys.exit(1)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")


if __name__ == "__main__":
    _become(*sys.argv[1:])
