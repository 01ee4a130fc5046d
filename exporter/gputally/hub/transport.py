"""The worker's HTTP client: it puts a timeout on every request, and words errors without the token."""

import functools
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from huggingface_hub import constants, get_session, get_token, set_client_factory
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, httpx  # type: ignore[attr-defined]

from gputally.common.errors import reason
from gputally.hub.messages import CallError, Refused

T = TypeVar("T")

_TRANSIENT = (408, 409, 412, 429)  # and every 5xx; 409 and 412 mean that another writer came first
_LOG_IN = "set HF_TOKEN to a valid token, or run `hf auth login`"
_FIXES = {401: _LOG_IN, 403: "use a token that has the right to do this", 404: "check the name and the token"}


@functools.lru_cache(maxsize=1)
def prepare(request_timeout: float) -> None:
    """Check the environment, and give huggingface_hub a client with this timeout."""
    if constants.HF_HUB_OFFLINE:
        raise Refused(CallError("HF_HUB_OFFLINE is set", fix="unset it"))
    if not re.fullmatch(r"[!-~]*", get_token() or ""):
        raise Refused(CallError("the token holds a character that no token has", fix=_LOG_IN))

    def limit(request: Any) -> None:
        # In a hook, because many of the library's calls ask for no time-out at all.
        request.extensions["timeout"] = httpx.Timeout(request_timeout).as_dict()

    hooks: dict[str, Any] = {"request": [limit], "response": [_leave_retries_to_the_session]}
    set_client_factory(lambda: httpx.Client(follow_redirects=True, event_hooks=hooks))


def _leave_retries_to_the_session(response: Any) -> None:
    """Raise before the library can retry: it would sleep without knowing our deadline."""
    if response.status_code in (408, 429) or response.status_code >= 500:
        raise Refused(_answered(response))


@contextmanager
def streamed(url: str) -> Iterator[Any]:
    """GET a URL as a stream, for a caller that limits what it reads. It does not use the library's cache."""
    with get_session().stream("GET", url, headers=build_hf_headers()) as response:
        if response.is_error:
            response.read()
            hf_raise_for_status(response)
        yield response


def bounded(entries: Iterable[T], limit: int) -> Iterator[T]:
    """Yield a listing's entries, and fail past `limit`, since its pages could go on for ever."""
    for count, entry in enumerate(entries):
        if count >= limit:
            raise Refused(CallError(f"it lists over {limit:,} entries", fix="remove old ones"))
        yield entry


def call_error(error: BaseException) -> CallError:
    """Turn any of the client's exceptions into a CallError."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, Refused):
            return cause.error
        if (response := getattr(cause, "response", None)) is not None:
            return _answered(response)
        if isinstance(cause, httpx.TimeoutException):
            return CallError("it did not answer in time", transient=True)
        if isinstance(cause, httpx.ConnectError):
            text = f"it cannot be reached, {safe(reason(cause))}"
            return CallError(text, transient=True, fix="check the network and HF_ENDPOINT")
        if isinstance(cause, httpx.TransportError):
            return CallError("the connection was lost", transient=True)
        if isinstance(cause, OSError) and cause.errno:
            return CallError(reason(cause), fix="check the disk and its permissions")
        cause = cause.__cause__
    if isinstance(error, ValueError | LookupError | TypeError):
        return CallError(f"its answer was not understood, {type(error).__name__}", fix="check HF_ENDPOINT")
    # Xet's own HTTP stack reports everything in text, with signed addresses in it.
    return CallError(f"the transfer failed, {type(error).__name__}", transient=True)


def _answered(response: Any) -> CallError:
    status = response.status_code
    if status == 401:
        return CallError("it refused the token" if get_token() else "no token is set", status, fix=_LOG_IN)
    if status == 429:
        asked = re.search(r"\br=0\s*;\s*t=(\d{1,9})", response.headers.get("RateLimit", ""))
        asked = asked or re.fullmatch(r"(\d{1,9})", response.headers.get("Retry-After", ""))
        wait = int(asked[1]) if asked else 0
        return CallError("its rate limit is reached", status, transient=True, wait=wait)
    said = safe(response.headers.get("X-Error-Message", ""))
    text = f"it answered {status}" + (f", {said}" if said else "")
    return CallError(
        text, status, transient=status in _TRANSIENT or status >= 500, fix=_FIXES.get(status, "")
    )


def safe(text: str) -> str:
    """Shorten the Hub's text, and remove any token or address from it."""
    if token := get_token():
        text = text.replace(token, "...")
    return "".join(filter(str.isprintable, re.sub(r"hf_\w+|https?://\S+", "...", text)))[:200].rstrip(".")
