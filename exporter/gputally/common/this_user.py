"""Names the user that we run as. Whoever reads a service's log or page is usually somebody else."""

import functools
import os
import pwd


@functools.cache
def this_user() -> str:
    """Such as `the user alice`, to go inside a sentence."""
    try:
        return f"the user {pwd.getpwuid(os.geteuid()).pw_name}"
    except KeyError:
        return f"the user with uid {os.geteuid()}"
