"""An HTTP session that signs in and checks certificates as a section of the settings says."""

import base64
import ssl
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import requests

from gputally import __version__
from gputally.common.errors import UsageFailure, reason
from gputally.common.files import read_secret
from gputally.config.credentials import Credentials


class SignedIn(NamedTuple):
    session: requests.Session
    verify: str | bool  # for each request, or a variable of the environment would replace it
    secrets: list[str]


def open_session(config: Credentials, url: str, prefix: str) -> SignedIn:
    """A session that is signed in. Raises UsageFailure, which puts `prefix` before a setting's name."""
    authorization, secrets = _sign_in(config, url)
    headers = {"User-Agent": f"gputally/{__version__}", **authorization}
    session = requests.Session()
    session.headers.update({name: value.encode() for name, value in headers.items()})
    # Proxies and authorities come from the environment, but ~/.netrc must not replace our header.
    session.auth = lambda request: request
    if _is_loopback(urlsplit(url).hostname or ""):
        session.trust_env = False
        session.headers["Accept-Encoding"] = "identity"  # packing would cost more than it saves
    session.cert = _client_certificate(config, prefix)
    return SignedIn(session, _authority(config, prefix), secrets)


def _sign_in(config: Credentials, url: str) -> tuple[dict[str, str], list[str]]:
    """The header, and the secrets in it."""
    parts = urlsplit(url)
    if config.bearer_token_file:
        token = read_secret(config.bearer_token_file)
        return {"Authorization": f"Bearer {token}"}, [token]
    if config.password_file:
        user, password = config.username, read_secret(config.password_file)
    elif parts.username is not None:
        user, password = unquote(parts.username), unquote(parts.password or "")
    else:
        return {}, []
    encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
    return {"Authorization": f"Basic {encoded}"}, [encoded, password]


def _authority(config: Credentials, prefix: str) -> str | bool:
    if not config.ca_file:
        return True
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(config.ca_file)
    except OSError as error:
        raise _unusable(config.ca_file, error, f"{prefix}ca_file must name a PEM certificate") from None
    return str(config.ca_file)


def _client_certificate(config: Credentials, prefix: str) -> tuple[str, str] | None:
    if not config.cert_file:
        return None
    files = str(config.cert_file), str(config.key_file or config.cert_file)
    try:
        # With no password given, OpenSSL would ask for one on the terminal.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(*files, password="")
    except OSError as error:
        fix = f"{prefix}cert_file and key_file must name a PEM certificate and its unencrypted key"
        raise _unusable(" with ".join(dict.fromkeys(files)), error, fix) from None
    return files


def _unusable(files: object, error: OSError, fix: str) -> UsageFailure:
    why = "wrong content" if isinstance(error, ssl.SSLError) else reason(error)
    return UsageFailure(f"Cannot use {files} ({why})", fix)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
