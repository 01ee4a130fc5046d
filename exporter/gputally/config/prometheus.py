import re
from pathlib import Path
from typing import Annotated

from gputally.common.values import quoted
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
class PrometheusConfig:
    url: Url = setting(
        "Prometheus, or a server with its query API. It may have a route prefix, or end in"
        " `/api/v1/query_range`. Unset, it follows `up.listen_address`.",
        default="http://127.0.0.1:9090",
    )
    username: str | None = setting("The user for basic authentication.", default=None)
    password_file: Path | None = setting("A file with that user's password.", default=None)
    bearer_token_file: Path | None = setting("A file with a bearer token.", default=None)
    ca_file: Path | None = setting("The authority that signed the server's certificate.", default=None)
    cert_file: Path | None = setting("A client certificate, in PEM.", default=None)
    key_file: Path | None = setting("That certificate's key, unless it is in the same file.", default=None)
    headers: dict[Annotated[str, _parse_header_name], Annotated[str, _parse_header_value]] = setting(
        "Sent with each request, such as `X-Scope-OrgID` for a tenant.", factory=dict
    )
    timeout: Duration = setting("How long one request may take.", default=120.0)

    def __post_init__(self) -> None:
        if self.password_file and not self.username:
            raise ValueError("password_file needs a user, so add username")
        if self.username and not self.password_file:
            raise ValueError("username needs a password, so add password_file")
        if self.username and self.bearer_token_file:
            raise ValueError("a request has one way to sign in, so remove username or bearer_token_file")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs its certificate, so add cert_file")
