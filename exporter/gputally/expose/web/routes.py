"""What the routes share: the interface of /reports/, and the wrapping of an app in TLS and passwords."""

import ipaddress
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gputally.common.findings import Finding, Level
from gputally.config.web import WebConfig
from gputally.expose.web.server import App, HttpRequest, HttpResponse

if TYPE_CHECKING:
    import ssl

NOT_FOUND = HttpResponse(b"Not found.\n", status=404)


class Link(NamedTuple):
    text: str
    href: str


class Reports(Protocol):
    """The pages that `up` adds under /reports/."""

    def links(self) -> list[Link]: ...

    def answer(self, request: HttpRequest) -> HttpResponse: ...


class SecuredApp(NamedTuple):
    """An app and the TLS to serve it with. `protected` says whether there is TLS or a password."""

    app: App
    tls: "Callable[[], ssl.SSLContext] | None"
    protected: bool


def secure(config: WebConfig, app: App) -> SecuredApp:
    """Apply `web.config_file` to an app. Raises UsageFailure."""
    if config.config_file is None:
        return SecuredApp(app, None, protected=False)
    from gputally.expose.web.auth import BasicAuth, TlsContextLoader
    from gputally.expose.web.config_file import read_web_settings

    settings = read_web_settings(config.config_file)
    tls, users = settings.tls_server_config, settings.basic_auth_users
    return SecuredApp(
        BasicAuth(users, app) if users else app, TlsContextLoader(tls) if tls else None, bool(tls or users)
    )


def exposure_warnings(config: WebConfig, secured: SecuredApp) -> list[Finding]:
    """A warning if the exporter can be reached from other hosts with no TLS or password."""
    if secured.protected or is_loopback(config.listen_address.host):
        return []
    text = (
        f"{config.listen_address} is open beyond loopback with no TLS or password, and the series name users"
    )
    return [Finding(Level.WARNING, "web", text, "protect it with --web.config.file")]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
