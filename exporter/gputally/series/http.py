"""Requests, from nginx's access logs. A series whose variable the log does not hold is absent."""

from gputally.series import counter, histogram

# A rare status may not come again for weeks, and its count should still be there when it does.
_LINGER = 90 * 86400.0
_BACKEND_LINGER = 7 * 86400.0  # shorter, since containers get new addresses
BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0)

OTHER_ROUTE = "other"
INFERENCE_ROUTES = (
    # OpenAI's and Anthropic's APIs
    *("/v1/chat/completions", "/v1/completions", "/v1/embeddings", "/v1/responses", "/v1/messages"),
    *("/v1/rerank", "/v1/score", "/v1/images/generations"),
    *("/v1/audio/speech", "/v1/audio/transcriptions", "/v1/audio/translations"),
    # llama.cpp
    *("/chat/completions", "/completion", "/completions", "/embedding", "/embeddings", "/infill"),
    *("/rerank", "/reranking"),
    # Ollama, then TGI and SGLang
    *("/api/chat", "/api/generate", "/api/embed", "/api/embeddings", "/generate", "/generate_stream"),
)
# The known routes that run no model. Any route that a user names is taken to run one.
AUXILIARY_ROUTES = (
    *("/v1/responses/*", "/v1/models", "/v1/models/*", "/v1/messages/count_tokens"),
    *("/tokenize", "/detokenize", "/apply-template", "/models", "/props", "/slots"),
    *("/api/tags", "/api/ps", "/api/show", "/api/pull", "/api/version", "/info", "/", "/health", "/metrics"),
)
NO_INFERENCE_ROUTES = (*AUXILIARY_ROUTES, OTHER_ROUTE)

NO_CLIENT = "unknown"
OTHER_CLIENTS = "others"
SHARED_CLIENTS = (NO_CLIENT, OTHER_CLIENTS)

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
CLIENT_REQUESTS = counter(
    "http_client_requests_total",
    "Inference requests by `nginx[].client`. `unknown` has those that name none, and `others` those of "
    "clients past the limit or refused for their key.",
    ("pool", "client"),
)
CLIENT_ERRORS = counter("http_client_errors_total", "Those of them that ended in a 5xx.", ("pool", "client"))
CLIENT_SECONDS = counter(
    "http_client_seconds_total",
    "Time that they took ($upstream_response_time, else $request_time).",
    ("pool", "client"),
)
LOG_LINES = counter("log_lines_total", "Lines read from a log, by its configured path or glob.", ("path",))
LOG_UNPARSED_LINES = counter(
    "log_unparsed_lines_total", "Those of them that did not fit the log's format.", ("path",)
)
