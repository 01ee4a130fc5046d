"""`bundle`: the rules, their runbook, dashboards and deployment files, laid out as in the repository."""

import base64
import hashlib
import importlib.metadata
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from gputally import __version__
from gputally.common.errors import Failure, UsageFailure, reason
from gputally.common.files import bundled, write_whole
from gputally.rule_files import RUNBOOK, prometheus_rule, rule_files, rule_text
from gputally.usage.sources import OWN_SOURCE

_FOR_DEVELOPERS = {"tests", "generator", "__pycache__", "bundled"}
# No password, since it goes into every notification, and no braces, which Prometheus takes as a template.
_PLAIN_URL = re.compile(r"https?://[\w.:\[\]-]{1,260}(/[\w.~:/?@!$&()*+,;=%-]{0,2000})?", re.ASCII)


def bundle_files(source: str | None, runbook_url: str = "") -> dict[str, bytes]:
    if runbook_url and not _PLAIN_URL.fullmatch(runbook_url):
        raise UsageFailure(
            "--runbook-url is not a plain address",
            "write it like https://wiki.example.com/gputally/runbook, with no password and no #",
        )
    rules = rule_files(source)
    resource = prometheus_rule(rule_files(source or OWN_SOURCE), runbook_url)
    shipped = dict(_shipped())
    return {
        **{name: data for name, data in shipped.items() if not name.startswith("rules/")},
        **{f"rules/{path.name}": rule_text(path, runbook_url).encode() for path in rules},
        "deploy/kubernetes/prometheusrule.yaml": resource.encode(),
        f"gputally-{__version__}-py3-none-any.whl": _wheel(shipped),
    }


def write_bundle(files: dict[str, bytes], folder: Path, *, force: bool) -> None:
    try:
        changed = [name for name, data in files.items() if _differs(folder / name, data)]
        if changed and not force:
            others = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
            raise Failure(
                f"{folder / changed[0]}{others} would be overwritten", "name a new folder, or add --force"
            )
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_whole(folder / name, data, durable=False)
    except OSError as error:
        raise Failure(
            f"Cannot write in {folder} ({reason(error)})", "name a folder that can be written"
        ) from error


def _differs(path: Path, data: bytes) -> bool:
    return path.exists() and path.read_bytes() != data


def _shipped() -> Iterator[tuple[str, bytes]]:
    for name in ("docker-compose.yml", RUNBOOK):
        yield name, bundled(name).read_bytes()
    for name in ("rules", "grafana", "deploy"):
        yield from _tree(bundled(name), name)


def _tree(folder: Path, prefix: str) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.is_file() and _FOR_DEVELOPERS.isdisjoint(name.parts):
            yield f"{prefix}/{name.as_posix()}", path.read_bytes()


def _wheel(shipped: dict[str, bytes]) -> bytes:
    """Pack this installation as a wheel. No image is published, so the Dockerfile needs one to install."""
    info = f"gputally-{__version__}.dist-info"
    distribution = importlib.metadata.distribution("gputally")
    files = dict(_tree(Path(__file__).parents[1], "gputally"))
    files |= {f"gputally/bundled/{name}": data for name, data in shipped.items()}
    for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
        files[f"{info}/{name}"] = (distribution.read_text(name) or "").encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, data in files.items():  # undated, so that it is the same each time
            wheel.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
