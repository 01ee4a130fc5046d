"""`gputally check notify`: has Apprise read each URL, and on request sends each a test."""

import socket
from collections.abc import Iterator
from typing import get_args

from gputally.common.findings import Finding, Level
from gputally.config import Config
from gputally.config.notify import Topic
from gputally.stack.notify.delivery import TRY_IT, Message, Parcel, deliver
from gputally.stack.notify.destinations import Destination, destinations_of

CHECK_SECONDS = 45.0  # within the deadline of `gputally check`
_ASK_THE_SERVICE = "check the URL's address, port and credentials, and that this host can reach the service"


def check_notify(config: Config, *, send: bool) -> Iterator[Finding]:
    if not config.notify:
        fix = "add an entry under notify" if send else ""
        yield Finding(Level.FAILED if send else Level.ABSENT, "notify", "no URL is configured", fix)
        return
    destinations, broken = destinations_of(config.notify)
    for entry, failure in broken.items():
        yield Finding.from_failure(Level.FAILED, f"notify {entry}", failure)
    parcels = [Parcel(one.url, _test_message(one) if send else None) for one in destinations]
    for receipt in sorted(deliver(parcels, CHECK_SECONDS), key=lambda receipt: receipt.number):
        destination = destinations[receipt.number]
        if receipt.cause:
            fix = _ASK_THE_SERVICE if receipt.fix == TRY_IT else receipt.fix
            yield Finding(Level.FAILED, str(destination), receipt.cause, fix)
        else:
            result = "took a test message" if send else "is set up, and --send tries it"
            yield Finding(
                Level.OK, str(destination), f"{receipt.service} {result}; it gets {_gets(destination)}"
            )


def _gets(destination: Destination) -> str:
    topics = ", ".join(topic for topic in get_args(Topic) if topic in destination.topics)
    return topics + (f" of the team {destination.team}" if destination.team else "")


def _test_message(destination: Destination) -> Message:
    body = f"gputally on {socket.gethostname()} can reach you. You get: {_gets(destination)}."
    return Message("Test from gputally", body)
