"""Errors meant for users. Each message is one sentence that names the cause and the way out."""


class Failure(Exception):
    """The work could not be done."""

    exit_status = 1


class UsageFailure(Failure):
    """The command line or the configuration is wrong."""

    exit_status = 2


def reason(error: BaseException) -> str:
    """The cause in a few words, to go inside a sentence."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror[0].lower() + error.strerror[1:]
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
