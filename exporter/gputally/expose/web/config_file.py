"""Reads `--web.config.file`, in the part of the Prometheus exporter toolkit's format that we support."""

import re
from pathlib import Path
from typing import Annotated, Literal

from gputally.common.files import read_text
from gputally.config.convert import convert_section
from gputally.config.document import parse_document
from gputally.config.schema import section, setting

TlsVersion = Literal["TLS12", "TLS13"]


def _parse_hash(text: str) -> bytes:
    if not re.fullmatch(r"\$2[aby]\$(0[4-9]|1[0-6])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}", text.strip()):
        raise ValueError(
            "this is not a bcrypt hash of cost 4 to 16, so make one with `htpasswd -nBC 10 USER`"
        )
    return text.strip().encode()


@section
class TlsSettings:
    cert_file: Path = setting("The server's certificate chain.")
    key_file: Path = setting("Its private key, not encrypted.")
    client_auth_type: Literal["NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"] = (
        setting("Whether clients must show a certificate.", default="NoClientCert")
    )
    client_ca_file: Path | None = setting("The authority that signs them.", default=None)
    min_version: TlsVersion = setting("The oldest protocol accepted.", default="TLS12")
    max_version: TlsVersion = setting("The newest.", default="TLS13")

    def __post_init__(self) -> None:
        if (self.client_auth_type == "NoClientCert") != (self.client_ca_file is None):
            raise ValueError("client_ca_file and a client_auth_type that verifies go together, so set both")
        if self.min_version > self.max_version:
            raise ValueError("min_version is above max_version, so swap them")


@section
class WebSettings:
    tls_server_config: TlsSettings | None = setting("TLS.", default=None)
    basic_auth_users: dict[str, Annotated[bytes, _parse_hash]] = setting(
        "Each user's bcrypt hash.", factory=dict
    )


def read_web_settings(path: Path) -> WebSettings:
    return convert_section(parse_document(read_text(path), str(path), path.parent), WebSettings)
