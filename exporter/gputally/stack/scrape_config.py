"""Works out the local Prometheus' prometheus.yml: what it scrapes, its rules, and where alerts go."""

import logging
import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gputally.common.errors import UsageFailure
from gputally.common.files import read_secret
from gputally.common.network import WILDCARDS, addresses_of, is_this_host
from gputally.common.values import Address, format_duration
from gputally.config.up import AlertmanagerConfig, TargetConfig, UpConfig
from gputally.rule_files import rule_files
from gputally.usage.sources import OWN_SOURCE

log = logging.getLogger(__name__)

JOB = "gputally"
MAX_SCRAPE_SIZE = "64MB"
_LISTED_TARGETS = Path(__file__).with_name("listed_targets.yml")
_PROXY_PORTS = (None, 80, 443, 8080, 8443)  # a proxy may serve many boxes at one address, each by its name
_Place = tuple[str, int | None, str]  # an IP address, a port and a path


def scrape_settings(
    config: UpConfig,
    own: Address,
    token: str | None,
    others: Sequence[TargetConfig],
    labels: Mapping[str, str],
) -> dict[str, object]:
    """The content of prometheus.yml. `own` is this box's exporter, which may ask for `token`."""
    interval = format_duration(config.scrape_interval)
    # The host's name, so that the series go on when the exporter's address changes.
    own_labels = {"instance": socket.gethostname(), **labels}
    job: dict[str, object] = {
        "job_name": JOB,
        "static_configs": [{"targets": [str(own)], "labels": own_labels}],
    }
    if token:
        job["authorization"] = {"credentials": token}
    rules = [*_rules(config.rules_dir), *([_LISTED_TARGETS] if others else [])]
    return {
        "global": {"scrape_interval": interval, "scrape_timeout": interval, "evaluation_interval": interval},
        # The paths are globs to it, so they are escaped.
        "rule_files": [re.sub(r"([][*?\\])", r"\\\1", str(path)) for path in rules],
        "scrape_configs": [job, *map(_scrape_job, others)],
        "alerting": {"alertmanagers": [_alertmanager(server) for server in config.alertmanager]},
    }


def other_boxes(targets: Sequence[TargetConfig], own: Address) -> Iterator[TargetConfig]:
    """The targets, less any that is this box's exporter or an earlier target by another name.

    So one file can list every box, and no request or token is counted twice.
    """
    seen: dict[_Place, str] = {}
    for target in targets:
        places, may_be_proxy = _places(target), urlsplit(target.url).port in _PROXY_PORTS
        if _is_among(own, places):
            log.info("up.targets: %s is this box, which is scraped already", target.address)
        elif not may_be_proxy and (same := next(filter(None, map(seen.get, places)), None)):
            log.warning("up.targets: %s is %s by another name, and is left out", target.address, same)
        else:
            seen |= dict.fromkeys(places, target.address)
            yield target


def is_this_box(target: TargetConfig, own: Address) -> bool:
    """Whether a target is the exporter that listens on `own`."""
    return _is_among(own, _places(target))


def _places(target: TargetConfig) -> list[_Place]:
    """Where a target leads: nowhere while its name does not resolve. Prometheus keeps trying such a name."""
    parts = urlsplit(target.url)
    return [(ip, parts.port, parts.path) for ip in addresses_of(parts.hostname or "")]


def _is_among(own: Address, places: Sequence[_Place]) -> bool:
    ips = {ip for ip, port, _ in places if port == own.port}
    if own.host in ("", *WILDCARDS):
        return any(map(is_this_host, ips))
    return bool(ips) and not ips.isdisjoint(addresses_of(own.host))


def _rules(folder: Path | None) -> list[Path]:
    if folder is None:
        return rule_files(OWN_SOURCE)  # it scrapes no other source
    # Hidden files are an editor's locks, or what macOS adds to a copy.
    if files := sorted(path for path in folder.glob("[!.]*") if path.suffix in (".yml", ".yaml")):
        return files
    raise UsageFailure(
        f"up.rules_dir: {folder} has no .yml file",
        "name the rules folder that `gputally bundle --source gputally` writes, or remove the key",
    )


def _scrape_job(target: TargetConfig) -> dict[str, object]:
    """A target's scrape job. Each has its own, for its password, and all share one `job` label."""
    parts = urlsplit(target.url)
    return {
        "job_name": f"{JOB} {target.address}",
        "metrics_path": f"{parts.path}/metrics",
        "body_size_limit": MAX_SCRAPE_SIZE,
        "static_configs": [{"targets": [parts.netloc], "labels": {"job": JOB, "instance": target.address}}],
        **_connection(target),
    }


def _alertmanager(server: AlertmanagerConfig) -> dict[str, object]:
    parts = urlsplit(server.url)
    return {"path_prefix": parts.path, "static_configs": [{"targets": [parts.netloc]}], **_connection(server)}


def _connection(server: TargetConfig | AlertmanagerConfig) -> dict[str, Any]:
    """The scheme, TLS and credentials for a server. Prometheus reads the secrets' files itself."""

    def readable(path: Path) -> str:
        if not os.access(path, os.R_OK) or path.is_dir():
            raise UsageFailure(f"Cannot read {path}, for {server.url}", "check its path and permissions")
        return str(path)

    def secret(path: Path) -> str:
        """Check a secret's file, since Prometheus would send a byte-order mark or UTF-16 as it is."""
        if read_secret(Path(readable(path))).encode() != path.read_bytes().strip():
            raise UsageFailure(
                f"Prometheus cannot use {path}, for {server.url}",
                "save it as UTF-8 with no byte-order mark, and with nothing but the secret",
            )
        return str(path)

    tls = {
        "ca_file": server.ca_file,
        "cert_file": server.cert_file,
        "key_file": server.key_file or server.cert_file,
    }
    settings: dict[str, Any] = {
        "scheme": urlsplit(server.url).scheme,
        "tls_config": {key: readable(path) for key, path in tls.items() if path},
    }
    if server.password_file:
        settings["basic_auth"] = {
            "username": server.username,
            "password_file": secret(server.password_file),
        }
    if server.bearer_token_file:
        settings["authorization"] = {"credentials_file": secret(server.bearer_token_file)}
    return settings
