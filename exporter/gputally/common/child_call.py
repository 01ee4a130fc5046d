"""Calls a function in a child process, so that its memory and its imports stay out of the exporter.

The arguments go in pickled, on stdin, where other users cannot read them. The result comes back as JSON,
so reading it imports nothing.
"""

import importlib
import pickle
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from gputally.common.child_process import module_command
from gputally.common.errors import Failure, as_failure, reason
from gputally.common.values import format_duration

T = TypeVar("T")


class ChildTimedOut(Failure):
    """The child was killed at its deadline."""


class _Outcome(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw(b"null")
    failure: tuple[str, str] | None = None  # its cause and fix


@dataclass(frozen=True, kw_only=True)
class ChildCall(Generic[T]):
    """A function that only the child imports."""

    module: str
    function: str
    returns: type[T]
    seconds: float
    # For the failure of a child that gives no answer: "{subject} took over 30s: {fix}".
    subject: str
    fix: str

    def run(self, *arguments: object, environment: Mapping[str, str] | None = None) -> T:
        """Raises Failure: the function's own, or one that says why there is no answer."""
        try:
            child = subprocess.run(
                module_command(__name__, self.module, self.function),
                input=pickle.dumps(arguments),
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=self.seconds,
                start_new_session=True,  # so that Ctrl-C reaches us alone
                check=True,
            )
            outcome = msgspec.json.decode(child.stdout, type=_Outcome)
        except subprocess.TimeoutExpired:
            raise ChildTimedOut(
                f"{self.subject} took over {format_duration(self.seconds)}", self.fix
            ) from None
        except subprocess.CalledProcessError as error:
            raise Failure(f"{self.subject} ended with status {error.returncode}", self.fix) from None
        except (OSError, msgspec.DecodeError) as error:
            raise Failure(f"{self.subject} could not run ({reason(error)})", self.fix) from None
        if outcome.failure:
            raise Failure(*outcome.failure)
        return msgspec.json.decode(outcome.result, type=self.returns)


def _answer(module: str, function: str) -> None:
    try:
        result = getattr(importlib.import_module(module), function)(*pickle.load(sys.stdin.buffer))
        outcome = _Outcome(msgspec.Raw(msgspec.json.encode(result)))
    except Exception as error:  # noqa: BLE001 - whatever it is, the parent reports it
        failure = as_failure(function, error)
        outcome = _Outcome(failure=(failure.cause, failure.fix))
    sys.stdout.buffer.write(msgspec.json.encode(outcome))


if __name__ == "__main__":
    _answer(*sys.argv[1:])
