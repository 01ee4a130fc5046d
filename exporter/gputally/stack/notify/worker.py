"""The process that holds Apprise. It reads parcels from stdin, and writes a line for each one's receipt."""

import os
import re
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from logging import DEBUG
from typing import Any

import apprise
import msgspec
from apprise import NotifyBase, NotifyFormat, OverflowMode
from apprise.attachment.file import AttachFile
from apprise.conversion import convert_between

from gputally.stack.notify.delivery import TRY_IT, Message, Parcel, Receipt

MAX_THREADS = 64
# Apprise waits 4 s. A service that answers later has the message, and would get it again at each try.
ANSWER_SECONDS = 20.0

# By the service's first scheme. These show or store text as it is:
_VERBATIM = {"mailto", "json", "xml", "form", "syslog"}
# These render Markdown in what Apprise sends them as plain text:
_ALWAYS_MARKDOWN = {"discord", "guilded", "mmost"}

# One mail went to several, as with cc, and the rest have it.
_COPY_REFUSED = r"SMTP recipient \S+ was refused: (\d+)"
# Apprise's own words may quote the URL or a server's echo of it, so they only choose among ours.
_CAUSES = {
    r"error=([1-5]\d\d)\b": "the service answered HTTP {}",
    r"\(([45]\d\d), b": "the mail server answered {}",
    _COPY_REFUSED: "the mail server answered {}",
    r"CERTIFICATE_VERIFY_FAILED": "the server's certificate is not trusted",
    r"\[SSL|STARTTLS": "TLS failed",
    r"Connection refused": "the connection was refused",
    r"timed out": "no answer in time",
    r"Name or service not known|name resolution|No address associated": "the host's name is not known",
    r"unreachable|No route to host": "the host cannot be reached",
    r"Connection (?:reset|aborted|unexpectedly closed)": "the server hung up",
}


def send(number: int, parcel: Parcel) -> Receipt:
    asset = apprise.AppriseAsset(app_id="gputally", app_desc="gputally")
    if (service := apprise.Apprise.instantiate(parcel.url, asset=asset)) is None:
        fix = "correct it by Apprise's page for that service, and install any package that the page names"
        return Receipt(number, "Apprise cannot use this URL", fix)
    name, message = str(service.service_name), parcel.message
    if not message:
        return Receipt(number, service=name)
    if not re.search(r"[?&]rto=", parcel.url):
        service.socket_read_timeout = ANSWER_SECONDS
    if not re.search(r"[?&]overflow=", parcel.url):
        service.overflow_mode = OverflowMode.TRUNCATE  # or the service would refuse a long message for ever
    accepted = _note_recipients(service)
    title, body = _as_text(service, message)
    takes_files = message.attachment and service.attachment_support
    result = apprise.Apprise(service, asset=asset).notify(
        body,
        title,
        notify_type=message.tone,
        body_format=NotifyFormat.TEXT,  # with none, Apprise passes markup on
        attach=AttachFile(message.attachment) if takes_files else None,
        log_level=DEBUG,
    )
    if result:
        return Receipt(number, service=name)
    # Some of its lines quote the message, in which any word may stand.
    logs = "\n".join(entry.message for entry in result.logs() if "Payload" not in entry.message[:40])
    cause = _cause_in(logs)
    if in_part := bool(accepted or re.search(_COPY_REFUSED, logs)):
        cause = f"a recipient or the file was refused ({cause}), and it is not sent again to the rest"
    return Receipt(number, cause, TRY_IT, in_part=in_part, service=name)


def _as_text(service: NotifyBase, message: Message) -> tuple[str, str]:
    """The title and body, safe from what Apprise leaves to the service: mentions, links and Markdown."""
    schemes = {*_schemes(service.protocol), *_schemes(service.secure_protocol)}
    if schemes & _VERBATIM:
        return message.title, message.body
    # A space of no width ends a mention such as @everyone, and a link with a text of its own.
    title, body = (
        re.sub(r"(@|\](?=\()|<(?=https?:|users/))", "\\1\N{ZERO WIDTH SPACE}", text)
        for text in (message.title, message.body)
    )
    if service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN:
        return title, re.sub(r"\n+", "\n\n", body)  # Markdown joins single lines
    if schemes & _ALWAYS_MARKDOWN:
        title, body = (
            convert_between(NotifyFormat.TEXT, NotifyFormat.MARKDOWN, text) for text in (title, body)
        )
    return title, body


def _cause_in(logs: str) -> str:
    found = ((re.search(pattern, logs), words) for pattern, words in _CAUSES.items())
    return next((words.format(*match.groups()) for match, words in found if match), "the delivery failed")


def _schemes(declared: Any) -> Iterable[str]:
    return [declared] if isinstance(declared, str) else declared or ()


def _note_recipients(service: NotifyBase) -> list[object]:
    """A list that gains each of the URL's recipients that accepts the message."""
    accepted: list[object] = []
    mark = service.mark_delivered

    def marking(key: object, per_message: bool = False) -> None:
        if not per_message:  # as an icon is
            accepted.append(key)
        mark(key, per_message)

    service.mark_delivered = marking  # type: ignore[method-assign]
    return accepted


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # so that a library's prints cannot corrupt the answers
    apprise.logger.setLevel(DEBUG)  # only those lines have the cause of a failure
    parcels = msgspec.json.decode(sys.stdin.buffer.read(), type=list[Parcel])
    with ThreadPoolExecutor(MAX_THREADS) as pool:
        numbers = {pool.submit(send, number, parcel): number for number, parcel in enumerate(parcels)}
        for done in as_completed(numbers):
            error = done.exception()
            crash = Receipt(numbers[done], f"Apprise failed ({type(error).__name__})", TRY_IT)
            answers.write(msgspec.json.encode(crash if error else done.result()) + b"\n")
    answers.close()


if __name__ == "__main__":
    main()
