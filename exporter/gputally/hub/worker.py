"""The child process: a call on each line of stdin, and its answer on stdout."""

import os
import pkgutil
import queue
import sys
import threading

import msgspec

from gputally.hub.messages import Answer, Call


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints is no answer
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(calls,), daemon=True).start()

    from gputally.hub import transport

    while True:
        call = msgspec.json.decode(calls.get(), type=Call)
        try:
            transport.prepare(call.patience)
            result = pkgutil.resolve_name(call.function)(**call.arguments)
            answer = Answer(msgspec.Raw(msgspec.json.encode(result)))
        except Exception as error:  # noqa: BLE001 - the client raises many kinds, and the parent needs each
            answer = Answer(trouble=transport.trouble(error))
        answers.write(msgspec.json.encode(answer) + b"\n")
        answers.flush()


def _listen(calls: "queue.SimpleQueue[bytes]") -> None:
    """The pipe closes when the parent dies, however it dies, and then so do we."""
    for line in sys.stdin.buffer:
        calls.put(line)
    os._exit(0)


if __name__ == "__main__":
    main()
