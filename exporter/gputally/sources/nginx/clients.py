"""Names the client of a request, from the value of one of the log's variables, without showing a secret."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gputally.common.errors import UsageFailure
from gputally.common.files import read_text
from gputally.common.findings import Finding, Level
from gputally.config.document import InvalidYaml, parse_document
from gputally.series import clean_label
from gputally.series.http import NO_CLIENT

_DIGEST_BYTES = 5
_SHORTEST_KEY = 24  # so that a team may be called sk-sales
# What a client sends, and whatever holds the query string. A `map` may copy a key under a name of its own.
_SECRET_VARIABLE = re.compile(
    r"(?:sent_|upstream_|)(?:http|arg|cookie|trailer)_.*|args|query_string|request|request_uri|request_body"
    r"|.*(?:key|token|auth|bearer|secret|passw).*"
)
_SECRET_VALUE = re.compile(r"(?i:bearer|basic) |sk-|hf_")
_BEARER = re.compile(r"\Abearer +", re.IGNORECASE)
_ESCAPE = re.compile(rb"\\x([0-9A-F]{2})")


def may_be_secret(variable: str) -> bool:
    return _SECRET_VARIABLE.fullmatch(variable) is not None


class ClientNames:
    """Turns the values of one variable into `client` labels."""

    def __init__(self, variable: str, digest_key: bytes = b"") -> None:
        self.names: Mapping[str, str] = {}  # as `read_names` gives them
        self._secret, self._digest_key = may_be_secret(variable), digest_key

    def label(self, logged: str) -> tuple[str, bool]:
        """The label, and whether it is one of a fixed set, which no stranger can add to."""
        text = _unescaped(logged) if "\\x" in logged else logged
        value = _bare(text)
        if value in self.names:
            return self.names[value], True
        if value in ("", "-"):
            return NO_CLIENT, True
        if self._secret or _SECRET_VALUE.match(text):
            data = value.encode(errors="replace")
            digest = hashlib.blake2b(data, key=self._digest_key, digest_size=_DIGEST_BYTES)
            return f"key-{digest.hexdigest()}", False
        return clean_label(value), False


class NamesFile:
    """Keeps a `ClientNames` up to date with a `client_names` file. A broken one leaves the last names."""

    def __init__(self, path: Path, names: ClientNames) -> None:
        self._path, self._names = path, names
        self._version: tuple[int, int, int] | None = None
        self._problem: Finding | None = None

    def refresh(self) -> Finding | None:
        """Read the file if it has changed, and return what is wrong with it."""
        version = None
        with suppress(OSError):  # reading it gives the reason
            status = self._path.stat()
            version = status.st_ino, status.st_ctime_ns, status.st_size
        if version is None or version != self._version:
            self._version, self._problem = version, None
            try:
                self._names.names = read_names(self._path)
            except UsageFailure as error:
                self._problem = Finding(Level.FAILED, "client names", error.cause, error.fix)
        return self._problem


def read_names(path: Path) -> dict[str, str]:
    """Read a `client_names` file. Raises UsageFailure, which never quotes it."""
    fix = "write each value once, as `VALUE: NAME` on a line of its own"
    text = read_text(path)
    try:
        entries = parse_document(text, str(path), path.parent).value or {}
    except InvalidYaml as error:
        raise UsageFailure(f"{error.origin} is not a valid map", fix) from None
    if not isinstance(entries, dict):
        raise UsageFailure(f"{path} is not a map", fix)
    names: dict[str, str] = {}
    for value, node in entries.items():
        if not isinstance(node.value, str) or not node.value.strip():
            raise UsageFailure(f"{node.origin} has no name", fix)
        name = clean_label(node.value.strip())
        if _SECRET_VALUE.match(name) and len(name) >= _SHORTEST_KEY:
            raise UsageFailure(f"{node.origin} has a key where its name belongs", fix)
        if names.setdefault(_bare(value), name) != name:
            raise UsageFailure(f"{node.origin} gives a value a second name", fix)
    return names


def _bare(value: str) -> str:
    return _BEARER.sub("", value).strip()


def _unescaped(logged: str) -> str:
    r"""Undo the `\xHH` that nginx writes for a quote, a backslash and each byte outside ASCII."""
    data = _ESCAPE.sub(lambda found: bytes([int(found[1], 16)]), logged.encode(errors="replace"))
    return data.decode(errors="replace")
