"""The error type for everything that a user can put right."""

import logging

log = logging.getLogger(__name__)


class Failure(Exception):
    """The work could not be done. `cause` says what failed, and `fix` what to do about it.

    Neither ends with a full stop. A command prints them as `Cause: fix.`, and `gputally check` on two lines.
    A collector's cause is shown after its subject, so it starts in lower case. An invalid setting's advice is
    part of its cause, which starts with the file and line.
    """

    exit_status = 1

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix

    def __str__(self) -> str:
        sentence = f"{self.cause}: {self.fix}" if self.fix else self.cause
        return sentence if sentence.endswith((".", "?")) else f"{sentence}."


class UsageFailure(Failure):
    """The command line or the configuration is wrong."""

    exit_status = 2


def extra_advice(extra: str) -> str:
    """How to get an optional dependency. gputally is not on PyPI, so it comes from a checkout."""
    return f"in gputally's checkout, install it again with that extra: `uv tool install '.[{extra}]'`"


def reason(error: BaseException) -> str:
    """A few words on any exception, to go inside a sentence."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror[0].lower() + error.strerror[1:]
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__


def root_cause(error: BaseException) -> BaseException:
    """The first exception of a chain, such as the socket's error under those of requests and urllib3."""
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return error


def as_failure(subject: str, error: Exception) -> Failure:
    """Any exception as a Failure that is safe to keep: it has no traceback, and so pins no reply in memory.

    An unexpected exception's traceback is logged under --verbose, with `subject` to say what raised it.
    """
    if isinstance(error, Failure):
        return Failure(error.cause, error.fix)
    log.debug("%s failed", subject, exc_info=error)
    cause = f"failed unexpectedly ({type(error).__name__}: {reason(error)[:200]})"
    return Failure(cause, "run with --verbose for the details")
