"""Children that cannot outlive us, even when we are killed.

The request to the kernel is made by this file, run as a script, which then becomes the program. Doing it
between fork and exec is not safe in a process that has threads.
"""

import os
import sys
from collections.abc import Sequence

_PR_SET_PDEATHSIG = 1
_SIGKILL = 9


def dying_with_us(command: Sequence[str]) -> list[str]:
    """The command to give to subprocess. The child dies with the *thread* that starts it."""
    return [sys.executable, "-I", "-S", __file__, str(os.getpid()), *command]


def gputally_command(*arguments: str) -> list[str]:
    # -P: a folder named gputally in the working directory must not stand in for the package.
    return dying_with_us([sys.executable, "-P", "-m", "gputally", *arguments])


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
