"""TLS and basic authentication, for every route."""

import base64
import hmac
import logging
import os
import ssl
import threading

import bcrypt

from gputally.common.errors import UsageFailure, reason
from gputally.common.files import pem_file, read_text
from gputally.expose.web.config_file import TlsSettings
from gputally.expose.web.server import App, HttpRequest, HttpResponse

log = logging.getLogger(__name__)

MAX_WAITING_LOGINS = 16
_BCRYPT_BYTES = 72  # bcrypt ignores the rest of a password, and the library refuses a longer one
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_UNAUTHORIZED = HttpResponse(
    b"Unauthorized.\n", status=401, headers={"WWW-Authenticate": 'Basic realm="gputally", charset="UTF-8"'}
)


class TlsContextLoader:
    """Returns the TLS context when called, and reloads it when a certificate is renewed in place."""

    def __init__(self, settings: TlsSettings) -> None:
        self._settings = settings
        self._stamps = self._read_stamps()
        self._context = _context(settings)

    def __call__(self) -> ssl.SSLContext:
        if (stamps := self._read_stamps()) != self._stamps:
            self._stamps = stamps
            try:
                self._context = _context(self._settings)
            except UsageFailure as failure:
                log.warning("web: the old certificate stays in use. %s", failure)
        return self._context

    def _read_stamps(self) -> list[tuple[int, int, int]]:
        paths = (self._settings.cert_file, self._settings.key_file, self._settings.client_ca_file)
        try:
            return [
                (stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in map(os.stat, filter(None, paths))
            ]
        except OSError:
            return []


def _context(settings: TlsSettings) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = _VERSIONS[settings.min_version]
    context.maximum_version = _VERSIONS[settings.max_version]
    with pem_file(f"{read_text(settings.cert_file)}\n{read_text(settings.key_file)}") as pair:
        try:
            context.load_cert_chain(pair, password="")
        except OSError:
            raise UsageFailure(
                f"{settings.cert_file} and {settings.key_file} are not a certificate and its key",
                "give a matching pair in PEM, with no passphrase",
            ) from None
    if settings.client_ca_file:
        required = settings.client_auth_type == "RequireAndVerifyClientCert"
        context.verify_mode = ssl.CERT_REQUIRED if required else ssl.CERT_OPTIONAL
        try:
            with pem_file(read_text(settings.client_ca_file)) as authority:
                context.load_verify_locations(authority)
        except OSError as error:
            raise UsageFailure(
                f"{settings.client_ca_file} is not a certificate ({reason(error)})", "give one in PEM"
            ) from None
    return context


class BasicAuth:
    """Wraps an app in basic authentication. bcrypt is slow by design, so a correct login is remembered."""

    def __init__(self, hashes: dict[str, bytes], app: App) -> None:
        self._hashes = {name.encode(): hashed for name, hashed in hashes.items()}
        self._app = app
        self._key = os.urandom(32)
        self._passed: dict[bytes, bytes] = {}
        self._queue = threading.Semaphore(MAX_WAITING_LOGINS)
        self._one_core = threading.Lock()

    def __call__(self, request: HttpRequest) -> HttpResponse:
        scheme, _, encoded = request.authorization.partition(" ")
        try:
            name, password = base64.b64decode(encoded.strip(), validate=True).split(b":", 1)
        except ValueError:
            return _UNAUTHORIZED
        if scheme.lower() != "basic":
            return _UNAUTHORIZED
        digest = hmac.digest(self._key, password, "sha256")
        if not hmac.compare_digest(self._passed.get(name, b""), digest):
            if not self._queue.acquire(blocking=False):
                return HttpResponse(b"Too many logins at once.\n", status=429, headers={"Retry-After": "1"})
            try:
                if not self._matches(name, password):
                    return _UNAUTHORIZED
            finally:
                self._queue.release()
            self._passed[name] = digest
        return self._app(request)

    def _matches(self, name: bytes, password: bytes) -> bool:
        # Check an unknown name against some hash too, so that timing does not reveal which names exist.
        hashed = self._hashes.get(name) or next(iter(self._hashes.values()))
        with self._one_core:
            return bcrypt.checkpw(password[:_BCRYPT_BYTES], hashed) and name in self._hashes
