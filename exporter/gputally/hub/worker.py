"""The worker process. It reads a call from each line of stdin, and writes its answer to stdout."""

import os
import pkgutil
import sys

import msgspec

from gputally.hub import transport
from gputally.hub.messages import Answer, Call


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a library's prints cannot corrupt the answers
    for line in sys.stdin.buffer:
        call = msgspec.json.decode(line, type=Call)
        try:
            transport.prepare(call.request_timeout)
            result = pkgutil.resolve_name(call.function)(**call.arguments)
            answer = Answer(msgspec.Raw(msgspec.json.encode(result)))
        except Exception as error:  # noqa: BLE001 - the client raises many kinds, and the parent needs each
            answer = Answer(error=transport.call_error(error))
        answers.write(msgspec.json.encode(answer) + b"\n")
        answers.flush()


if __name__ == "__main__":
    main()
