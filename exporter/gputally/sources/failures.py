"""What to say of an error that no source foresaw."""

import logging

from gputally.errors import reason

log = logging.getLogger(__name__)


def unexpected(subject: str, error: Exception) -> tuple[str, str]:
    """Its cause and the mend. The traceback goes to the log under --verbose."""
    log.debug("%s failed", subject, exc_info=error)
    cause = f"failed unexpectedly ({type(error).__name__}: {reason(error)[:200]})"
    return cause, "run with --verbose for the details"
