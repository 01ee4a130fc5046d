"""Requests, from nginx's access logs. A series whose variable the log does not hold is absent."""

from gputally.series import counter, histogram

# A rare status may not come again for weeks, and its count should still be there when it does.
_LINGER = 90 * 86400.0
_BACKEND_LINGER = 7 * 86400.0  # shorter, since containers get new addresses
BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0)

REQUESTS = counter(
    "http_requests_total",
    "Requests that nginx logged. A method, route or status that is not a known one is `other`.",
    ("pool", "method", "route", "status"),
    linger=_LINGER,
)
REQUEST_DURATION = histogram(
    "http_request_duration_seconds",
    "Time from a request's first byte to its reply's last ($request_time).",
    ("pool", "route"),
    BUCKETS,
    linger=_LINGER,
)
FIRST_BYTE = histogram(
    "http_first_byte_seconds",
    "Time until a backend's headers came, failed attempts included ($upstream_header_time).",
    ("pool", "route"),
    BUCKETS,
    linger=_LINGER,
)
RESPONSE_BYTES = counter(
    "http_response_bytes_total",
    "Bytes sent to clients ($body_bytes_sent, else $bytes_sent).",
    ("pool", "route"),
    linger=_LINGER,
)
ABANDONED = counter(
    "http_abandoned_requests_total",
    "Requests that the client gave up on: status 499, or a 2xx with an empty $request_completion.",
    ("pool", "route"),
    linger=_LINGER,
)
UPSTREAM_ATTEMPTS = counter(
    "http_upstream_attempts_total",
    "Times that nginx tried a backend, each retry included. `status` is `none` where the log has none.",
    ("pool", "backend", "status"),
    linger=_BACKEND_LINGER,
)
UPSTREAM_SECONDS = counter(
    "http_upstream_response_seconds_total",
    "Time that those attempts took ($upstream_response_time).",
    ("pool", "backend"),
    linger=_BACKEND_LINGER,
)
LOG_LINES = counter("log_lines_total", "Lines read from a log, by its configured path or glob.", ("path",))
LOG_UNPARSED_LINES = counter(
    "log_unparsed_lines_total", "Those of them that did not fit the log's format.", ("path",)
)
