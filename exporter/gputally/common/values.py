"""Parses the values that people type in files and on the command line.

Each parser raises ValueError with the end of a sentence: the cause, then the fix.
"""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

_UNITS = {
    **dict.fromkeys(("ms",), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
_DECIMAL = r"(?:[0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})"
_DURATION_PART = re.compile(rf"({_DECIMAL})\s*([A-Za-z]+)\s*")


def parse_duration(text: str) -> float:
    """Parse `90`, `1.5h`, `1h30m` or `15 min` into seconds, which must be above zero."""
    text = text.strip()
    problem = f"{quoted(text)} is not a duration, so write it like 30s, 15m, 1h30m or 7d"
    if re.fullmatch(_DECIMAL, text):
        seconds = float(text)
    else:
        seconds, position = 0.0, 0
        while position < len(text):
            part = _DURATION_PART.match(text, position)
            # A lone capital M is a month to many people.
            if not part or part[2] == "M" or part[2].lower() not in _UNITS:
                raise ValueError(problem)
            seconds += float(part[1]) * _UNITS[part[2].lower()]
            position = part.end()
    if seconds <= 0:
        raise ValueError(f"{quoted(text)} is not above zero, so give a duration such as 30s")
    return seconds


def format_duration(seconds: float) -> str:
    """The shortest form that both `parse_duration` and PromQL read: `15m`, `90s`, `500ms`."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        if seconds % size == 0:
            return f"{int(seconds // size)}{unit}"
    return f"{round(seconds * 1000)}ms"


def parse_number(text: str) -> float:
    """Parse a finite number. `2,50` is 2.5, but `1,250` is ambiguous and is refused."""
    text = text.strip()
    if re.fullmatch(r"-?[1-9][0-9]{0,2},[0-9]{3}", text):
        ways = f"{text.replace(',', '')} or {text.replace(',', '.')}"
        raise ValueError(f"{quoted(text)} could be read two ways, so write {ways}")
    plain = text.replace(",", ".")
    if not re.fullmatch(rf"[-+]?{_DECIMAL}(?:[eE][-+]?[0-9]+)?", plain) or not math.isfinite(float(plain)):
        raise ValueError(f"{quoted(text)} is not a plain number, so write it like 2.50")
    return float(plain)


def parse_integer(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", text.strip()):
        raise ValueError(f"{quoted(text)} is not a whole number, so write it in digits alone")
    return int(text)


def parse_boolean(text: str) -> bool:
    word = text.strip().lower()
    if word in ("true", "yes", "on", "1"):
        return True
    if word in ("false", "no", "off", "0"):
        return False
    raise ValueError(f"{quoted(text)} is neither true nor false, so write one of those")


def parse_url(text: str) -> str:
    """Parse an HTTP address, and drop its last slash. No error quotes it, since it may hold a password."""
    text = text.strip()
    url = text if "://" in text else f"http://{text}"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\x00-\x20\x7f]", url):
        raise ValueError("this is not an HTTP address, so write it like http://127.0.0.1:9090")
    return url.rstrip("/")


def redact_url(url: str) -> str:
    """An address without its user, password and query, fit to be shown."""
    return re.sub(r"[?#].*", "", re.sub(r"(?<=://).*@", "", url))


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def from_this_host(self) -> "Address":
        """The address at which a local client reaches a server that listens on this one."""
        return Address(
            {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), self.port
        )


def parse_address(text: str) -> Address:
    """Parse `host:port`, `[::1]:port`, or `:port` for every interface."""
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):([0-9]{1,5})", text.strip())
    if not found or int(found[3]) > 65535:
        raise ValueError(f"{quoted(text)} is not an address to listen on, so write it like 127.0.0.1:10476")
    return Address(found[1] or found[2], int(found[3]))


def parse_timezone(text: str) -> str:
    """Parse a time zone in any letter case into its IANA name."""
    import zoneinfo

    name = text.strip()
    try:
        zoneinfo.ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        known = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
        if exact := known.get(name.lower().replace(" ", "_")):
            return exact
        example = known[nearest(name.lower(), known) or "europe/berlin"]
        raise ValueError(f"{quoted(name)} is not a time zone, so give a name such as {example}") from None
    return name


def plain_uuid(uuid: str) -> str:
    """A GPU's uuid without the case and prefix in which exporters differ. One of zeros is none."""
    plain = re.sub(r"^(?:gpu|amd|intel)-", "", uuid.lower())
    return "" if re.fullmatch("[0-]{4,}", plain) else plain


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word most like `word`, for a "did you mean", or None."""
    import difflib

    return next(iter(difflib.get_close_matches(word[:100], list(known), n=1, cutoff=cutoff)), None)


def quoted(text: str) -> str:
    """Quote a user's text for a message, shortened and on one line."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
