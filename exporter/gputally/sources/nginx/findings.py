"""Each log's status line and advice, for the exporter's log and for `gputally check`."""

import errno
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import closing

from gputally.common.errors import reason
from gputally.common.findings import Finding, Level
from gputally.common.this_user import this_user
from gputally.config.nginx import LogConfig, variables_of
from gputally.series.http import AUXILIARY_ROUTES, INFERENCE_ROUTES
from gputally.sources.nginx.clients import ClientNames, NamesFile, may_be_secret
from gputally.sources.nginx.listing import LogListing, list_files
from gputally.sources.nginx.logfile import CHUNK_BYTES, LogFile
from gputally.sources.nginx.parser import FORMATS, ParsedLines, Parser

_SHOWN_LENGTH = 300
_SECRET = re.compile(
    r'(?<=\?)[^\s"|]+|(?<=Bearer )[^\s"|]+|(?<=Basic )[^\s"|]+|[\w-]{32,}|\b(?:sk-|hf_)[\w-]+'
)
_WORD = re.compile(r'(?<=[{,])( ?"\w+":)|[^\s"|,\[\]{}]+')  # the group is a key of JSON
_HARMLESS = re.compile(
    r"-|\d{1,3}|\d{1,4}\.\d{3}|GET|HEAD|POST|HTTP/[\d.]{1,3}|\d{4}-\d\d-\d\dT[\d:+-]{14}|\d\d/\w{3}/[\d:]{13}|"
    + "|".join(map(re.escape, (*INFERENCE_ROUTES, *AUXILIARY_ROUTES)))
)
_USUAL_VARIABLES = variables_of("combined") | variables_of("pipe")  # `_SECRET` covers these
_FIXES = {
    errno.ESPIPE: "have nginx write a file too, name that file, and restart gputally",
    errno.EILSEQ: "rename it",
    errno.E2BIG: "narrow the glob, then restart gputally",
}
_OWN_FORMAT = "paste its log_format from nginx's configuration as `format`"
_LOOKS = (
    (r"\d{4}/\d\d/\d\d [\d:]{8} \[", "it looks like nginx's error log, so name the access log alone"),
    (r"\{", f"it looks like json, so use escape=json and the variables' names as keys, or {_OWN_FORMAT}"),
    (r"(?:[^|]*\|){3}", f"it looks like pipe with other fields, so {_OWN_FORMAT}"),
    (r'.*\] "', f"it looks like combined with other fields, so {_OWN_FORMAT}"),
    ("", _OWN_FORMAT),
)


def findings(
    logs: Sequence[LogConfig], listing: LogListing, unparsed_paths: Container[str]
) -> Iterator[Finding]:
    """A finding for each configured log.

    `unparsed_paths` are those that have had lines that did not parse.
    """
    seen = set()
    for log in logs:
        pattern = str(log.path)
        subject = f"log {pattern}"
        errors = {path: error for (owner, path), error in listing.errors.items() if owner == pattern}
        if pattern in seen or pattern in listing.shadowed:
            text = f"is already read for the entry {listing.shadowed.get(pattern, pattern)}"
            yield Finding(Level.WARNING, subject, text, "remove one of the two, then restart gputally")
        elif errors:
            yield from (_unreadable(path, error) for path, error in errors.items())
        elif pattern in listing.empty:
            fix = "it will be read from its start; if nginx is running, check the path"
            yield Finding(Level.WARNING, subject, "does not exist yet", fix)
        elif pattern in unparsed_paths:
            yield Finding(Level.WARNING, subject, "has lines that do not parse", "`gputally check` shows one")
        else:
            yield Finding(Level.OK, subject, f"followed for pool {log.pool}")
        seen.add(pattern)


def examine(logs: Sequence[LogConfig]) -> Iterator[Finding]:
    """For `gputally check`: try each log's format on its last lines."""
    listing = list_files([str(log.path) for log in logs], {})
    by_pattern = {str(log.path): log for log in logs[::-1]}
    for found in listing.files.values():
        if found.path == found.log and not found.path.endswith(".gz"):
            try:
                yield _verdict(found.path, by_pattern[found.pattern], _last_lines(found.path))
            except OSError as error:
                yield _unreadable(found.path, error)
    yield from (finding for finding in findings(logs, listing, ()) if finding.level is not Level.OK)
    for path in dict.fromkeys(log.client_names for log in logs if log.client_names):
        names = ClientNames("")
        problem = NamesFile(path, names).refresh()
        yield problem or Finding(Level.OK, "client names", f"{path} has {len(set(names.names.values())):,}")


def _unreadable(path: str, error: OSError) -> Finding:
    fix = _FIXES.get(error.errno or 0, "check its path and its disk")
    if error.errno == errno.EACCES:
        fix = (
            f"give {this_user()} read access to it and its folder"
            " (on Debian, add it to the group adm, then restart gputally from a new login or as a service)"
        )
    return Finding(Level.FAILED, f"log {path}", f"cannot be read ({reason(error)})", fix)


def _last_lines(path: str) -> bytes:
    with closing(LogFile(path)) as file:
        start = max(0, file.status().st_size - CHUNK_BYTES)
        data = file.read(start, CHUNK_BYTES)
    return data[data.find(b"\n") + 1 if start else 0 : data.rfind(b"\n") + 1]


def _verdict(path: str, log: LogConfig, data: bytes) -> Finding:
    subject, parsed = f"log {path}", Parser(log.format, client=log.client).parse(data)
    if not parsed.lines:
        return Finding(Level.OK, subject, "can be read, and has no lines yet")
    if parsed.unparsed:
        level = Level.FAILED if parsed.unparsed == parsed.lines else Level.WARNING
        shown = _without_secrets(parsed.example[: 10 * _SHOWN_LENGTH], log)[:_SHOWN_LENGTH]
        text = f"its latest lines do not all parse ({parsed.unparsed:,} of {parsed.lines:,} fail): {shown!r}"
        return Finding(level, subject, text, _likely_format(parsed.example))
    name = _format_of(data.rstrip().rpartition(b"\n")[2]) if log.format == "auto" else log.format
    text = f"its latest lines parse as {name if name in FORMATS else 'its log_format'}"
    if log.client and not any(any(part.clients or ()) for part in parsed.requests):
        fix = f"add ${log.client} to nginx's log_format, and {_OWN_FORMAT}"
        return Finding(Level.WARNING, subject, f"{text}, but name no client", fix)
    return Finding(Level.OK, subject, text, _lacking(parsed))


def _without_secrets(line: str, log: LogConfig) -> str:
    """A line fit for `check`, whose output is pasted into bug reports.

    The fields of a line that did not parse cannot be told apart. So where one may be a key, only the words
    that cannot be one are left.
    """
    others = variables_of(log.format).union(re.findall(r'"(\w+)":', line)) - _USUAL_VARIABLES
    if not any(map(may_be_secret, (*others, log.client or ""))):
        return _SECRET.sub("...", line)
    return _WORD.sub(lambda word: word[0] if word[1] or _HARMLESS.fullmatch(word[0]) else "...", line)


def _format_of(line: bytes) -> str | None:
    return next((name for name in FORMATS if not Parser(name).parse(line + b"\n").unparsed), None)


def _likely_format(line: str) -> str:
    """Advice on the format to set for a line that did not parse."""
    if name := _format_of(line.encode()):
        return f"it looks like {name}, so set `format: {name}`"
    return next(advice for start, advice in _LOOKS if re.match(start, line))


def _lacking(parsed: ParsedLines) -> str:
    """Advice for a log that has no request times, or ""."""
    timed = any(seconds is not None for part in parsed.requests for seconds in part.seconds or ())
    return "" if timed else "for latency, add $request_time to the log_format"
