"""One request to the query API: signing in, retries, and a sentence for each way that it can fail."""

import json
import re
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urljoin, urlsplit
from weakref import WeakValueDictionary

import requests
import urllib3

from gputally.common.errors import Failure, UsageFailure, reason, root_cause
from gputally.common.values import format_duration, redact_url
from gputally.config.prometheus import PrometheusConfig
from gputally.query.replies import Reply, read_reply
from gputally.query.session import open_session

MAX_REPLY_BYTES = 64 << 20
MAX_QUOTED_LENGTH = 300
CONNECT_SECONDS = 10.0
RETRY_PAUSES = (0.5, 2.0)
OUTAGE_SECONDS = 60.0  # how long we wait for a server that was answering, as through a restart
_OUTAGE_PAUSE = 2.5

Parameters = list[tuple[str, str]]

# Servers ignore each other's switches, but for Google's, which refuses them all.
_WHOLE_ANSWERS = {
    "nocache": "1",  # VictoriaMetrics would move the start to a multiple of the step
    "deny_partial_response": "1",
    "partial_response": "false",  # Thanos
    "dedup": "true",
    "max_source_resolution": "0s",
}
_UNKNOWN_SWITCH = re.compile(rf'Unknown name \\?"(?:{"|".join(_WHOLE_ANSWERS)})\\?"'.encode())
_NO_POST = (403, 404, 405, 501)  # the ways in which read-only proxies refuse it
_OVER_A_LIMIT = re.compile(
    r"too many (?:samples|points|chunks|series)|exceed|maximum|max[-_ ]?(?:samples|points|series|chunks)"
    r"|not enough memory|limit",
    re.IGNORECASE,
)
_TIMED_OUT = re.compile(r"timed out|timeout|deadline", re.IGNORECASE)
_NOT_PROMQL = re.compile(r"parse error|cannot parse|unparsed data|unknown func|invalid (?:param|expression)")


class BadQuery(UsageFailure):
    """The server could not read the PromQL."""


class TooMuch(Failure):
    """A request for less time might be answered."""


class Transient(Failure):
    """The same request might be answered in a moment."""


class _Outage(Transient):
    """The server or one of its stores is away or busy, which may take longer."""


@dataclass
class _ServerTraits:
    """What requests have shown of a server."""

    answering: bool = False
    takes_switches: bool = True
    get_only: set[str] = field(default_factory=set)  # paths


# By address, while a connection to it is open: a thread's new connection knows what the others have found.
_SERVERS: WeakValueDictionary[str, _ServerTraits] = WeakValueDictionary()


class Connection:
    """Sends requests to one server, and tries again after a passing fault. Not thread-safe."""

    def __init__(self, config: PrometheusConfig, pause: Callable[[float], None]) -> None:
        parts = urlsplit(config.url)
        prefix = re.sub(r"/api/v1(?:/query|/query_range)?$", "", parts.path.rstrip("/"))
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{prefix}"
        self._own_parameters = parse_qsl(parts.query)
        self._timeout = config.timeout
        self._pause = pause
        self._server = _SERVERS.setdefault(self.address, _ServerTraits())
        self._session, self._verify, secrets = open_session(config, config.url, "prometheus.")
        self._session.headers.update({name: value.encode() for name, value in config.headers.items()})
        secrets += [*config.headers.values(), *(value for _, value in parse_qsl(parts.query))]
        self._secrets = sorted((secret for secret in secrets if len(secret) > 3), key=len, reverse=True)

    def close(self) -> None:
        self._session.close()
        self._server = _ServerTraits()

    def ask(self, path: str, parameters: Parameters) -> Reply:
        """Tries three times, or for `OUTAGE_SECONDS` where a server that was answering has gone away."""
        pauses, waited = list(RETRY_PAUSES), 0.0
        while True:
            began = time.monotonic()
            try:
                return self._ask_once(path, parameters)
            except Transient as failure:
                waited += time.monotonic() - began
                if not pauses and not (isinstance(failure, _Outage) and self._server.answering):
                    raise
                if not pauses and waited >= OUTAGE_SECONDS:
                    self._server.answering = False  # so that the next request does not wait as long again
                    raise
            seconds = pauses.pop(0) if pauses else _OUTAGE_PAUSE
            self._pause(seconds)
            waited += seconds

    def quote(self, text: str) -> str:
        """The server's own words, on one short line. Some servers echo what they were sent."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        text = re.sub(r"(?<=://)[^/\s]*@", "", text[-100_000:])
        line = "".join(filter(str.isprintable, " ".join(text.split()))).rstrip(".")
        half = MAX_QUOTED_LENGTH // 2
        # VictoriaMetrics gives the query first and the cause last.
        return line if len(line) <= MAX_QUOTED_LENGTH else f"{line[:half]} ... {line[-half:]}"

    def not_the_api(self, what: str) -> Failure:
        return Failure(
            f"{self.address} answered with {what}, not as Prometheus' query API does",
            "check the address and its route prefix, and that no login page is in the way",
        )

    def _ask_once(self, path: str, parameters: Parameters) -> Reply:
        try:
            response, body = self._send_as_accepted(path, parameters)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise self._broken(error) from None
        try:
            reply = read_reply(body)
        except ValueError:
            reply = None
        if response.status_code != 200 or not reply or reply.status != "success":
            raise self._refused(response, body, reply)
        if cause := reply.partial_because:
            raise self._partial(self.quote(cause))
        self._server.answering = True
        return reply

    def _send_as_accepted(self, path: str, parameters: Parameters) -> tuple[requests.Response, bytearray]:
        """Send by POST and with the switches, or without whichever of them the server refuses."""
        server = self._server
        posting, switches = path not in server.get_only, server.takes_switches
        while True:
            response, body = self._send(path, parameters, posting=posting, switches=switches)
            if posting and response.status_code in _NO_POST:
                posting = False
            elif switches and response.status_code == 400 and _UNKNOWN_SWITCH.search(body):
                switches = server.takes_switches = False
            else:
                if not posting and response.status_code == 200:
                    server.get_only.add(path)
                return response, body

    def _send(
        self, path: str, parameters: Parameters, *, posting: bool, switches: bool
    ) -> tuple[requests.Response, bytearray]:
        deadline = time.monotonic() + self._timeout
        fixed = [*(_WHOLE_ANSWERS.items() if switches else ()), *self._own_parameters]
        with self._session.request(
            "POST" if posting else "GET",
            f"{self.address}/api/v1/{path}",
            params=fixed + ([] if posting else parameters),
            data=parameters if posting else None,
            timeout=(min(CONNECT_SECONDS, self._timeout), self._timeout),
            verify=self._verify,
            allow_redirects=False,  # a tenant's header would follow to any host
            stream=True,
        ) as response:
            body = bytearray()
            # read1 returns what has come, so a trickle cannot outlast the deadline.
            while chunk := response.raw.read1(1 << 20, decode_content=True):
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise self._too_much(f"its reply is over our limit of {MAX_REPLY_BYTES >> 20} MiB")
                if time.monotonic() > deadline:
                    raise TimeoutError
        return response, body

    def _broken(self, error: BaseException) -> Failure:
        cause = root_cause(error)
        if isinstance(cause, ssl.SSLError):
            why = getattr(cause, "verify_message", None) or (cause.reason or "").replace("_", " ").lower()
            return Failure(
                f"TLS with Prometheus at {self.address} failed ({why.rstrip('.') or 'it hung up'})",
                "check the address's scheme, prometheus.ca_file and prometheus.cert_file",
            )
        if isinstance(cause, TimeoutError) and not isinstance(error, requests.ConnectTimeout):
            return Failure(
                f"Prometheus at {self.address} timed out after {format_duration(self._timeout)}",
                "raise prometheus.timeout, or ask for less with --selector",
            )
        if isinstance(error, urllib3.exceptions.HTTPError):  # only the body is read through urllib3 itself
            return self._partial("it broke off")
        return _Outage(
            f"Cannot reach Prometheus at {self.address} ({self.quote(reason(cause))})",
            "start it, or name the right address with --prometheus or prometheus.url",
        )

    def _refused(self, response: requests.Response, body: bytearray, reply: Reply | None) -> Failure:
        status, text = response.status_code, body[:100_000].decode(errors="replace").lstrip()
        is_html = text.startswith("<")
        said = reply.error if reply else "" if is_html else _message(text)
        if status in (401, 403):
            return Failure(
                f"Prometheus at {self.address} refused access (HTTP {status})",
                "check prometheus.username"
                " and password_file, or bearer_token_file, and any tenant in prometheus.headers",
            )
        if status in (414, 431):
            return Failure(
                f"{self.address} refused a query as too long (HTTP {status})",
                "shorten the selector or the query, or let the proxy pass POST requests",
            )
        if response.is_redirect:
            target = self.quote(redact_url(urljoin(self.address, response.headers["Location"])))
            return self.not_the_api(f"a redirect to {target}")
        if status == 200 and not reply:
            if re.match(r'\{\s*"status"\s*:\s*"success"', text) and not body.rstrip().endswith(b"}"):
                return self._partial("it broke off")
            return self.not_the_api("an HTML page" if is_html else "other content")
        if status in (404, 405) or (is_html and status < 429):
            return self.not_the_api(f"HTTP {status}")
        return self._query_failed(status, said)

    def _query_failed(self, status: int, said: str) -> Failure:
        why = self.quote(said) or f"HTTP {status}"
        # The query that a server quotes is the user's text, and may hold any word.
        cause = re.sub(r'"(?:[^"\\]|\\.)*"', "", said)
        if status == 504 or (status != 400 and _TIMED_OUT.search(cause)):
            return Failure(
                f"Prometheus at {self.address} timed out ({why})",
                "raise the server's query time-out, or ask for less with --selector",
            )
        if status != 429 and _OVER_A_LIMIT.search(cause) and "parse error" not in cause:
            return self._too_much(why)
        if status in (400, 422) and _NOT_PROMQL.search(cause):
            return BadQuery(f"Prometheus cannot read the query ({why})", "correct its PromQL")
        kind = _Outage if status in (429, 502, 503) else Transient if status >= 500 else Failure
        return kind(f"Prometheus at {self.address} failed ({why})", "see its log, and try again")

    def _partial(self, why: str) -> Failure:
        return _Outage(
            f"Prometheus at {self.address} gave a partial answer ({why})",
            "try again when the server and all its stores are up",
        )

    def _too_much(self, why: str) -> Failure:
        return TooMuch(
            f"A query is too large for Prometheus at {self.address} ({why})",
            "ask for fewer series, as with --selector, or raise the server's limit",
        )


def _message(text: str) -> str:
    """An error's message. Google's and Azure's are in `{"error": {"message": ...}}`, beside much else."""
    try:
        return str(json.loads(text)["error"]["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return text
