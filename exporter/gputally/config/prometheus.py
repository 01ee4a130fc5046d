import re
from typing import Annotated

from gputally.common.values import quoted
from gputally.config.credentials import Credentials
from gputally.config.schema import Duration, Url, section, setting


def _parse_header_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]+", text.strip()):
        raise ValueError(f"{quoted(text)} is not a header's name, so write it like X-Scope-OrgID")
    return text.strip()


def _parse_header_value(text: str) -> str:
    if not text.strip().isprintable():
        raise ValueError("a header's value is one line of plain text, so remove the rest")
    return text.strip()


class ImpliedUrl(str):
    """Marks an address that the user did not give: that of `up`'s server, which may not be running yet."""

    __slots__ = ()


@section
class PrometheusConfig(Credentials):
    url: Url = setting(
        "Prometheus, or a server with its query API. It may have a route prefix, or end in"
        " `/api/v1/query_range`. Unset, it follows `up.listen_address`.",
        default="http://127.0.0.1:9090",
    )
    headers: dict[Annotated[str, _parse_header_name], Annotated[str, _parse_header_value]] = setting(
        "Sent with each request, such as `X-Scope-OrgID` for a tenant.", factory=dict
    )
    timeout: Duration = setting("How long one request may take.", default=120.0)
