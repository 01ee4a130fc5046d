"""Maintains the archive's dataset card. We declare the columns and the format, and the rest is the user's."""

import re
from typing import Any

import yaml

from gputally.archive.detail_rows import detail_columns
from gputally.archive.layout import DETAILS
from gputally.archive.usage_rows import COLUMNS
from gputally.common.errors import Failure
from gputally.common.export_journal import FORMAT, newer_format
from gputally.common.files import MAX_TEXT_BYTES, decode_text

_CONFIGS = {
    "usage": COLUMNS,
    "snapshots": {
        "ts": "timestamp[ms, tz=UTC]",
        "site": "string",
        "query": "string",
        "labels": "string",
        "value": "float64",
    },
    **{folder: detail_columns(folder) for folder in DETAILS},
}
_FORMAT_KEY = "gputally_format"
_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"^(?=[^\s#-])", re.MULTILINE)  # where a top-level key starts
_TEXT = """\
# GPU usage

Who held which GPUs and how much of that time they used, a day to a file, written by `gputally export`.

| Folder | Holds |
|---|---|
| `usage/` | The ledger's rows. `table` is `totals`, `owners`, `gpus`, `models` or `timeline`. |
| `workloads/` | Each pod, job or command's part of its owner's hours, by host. |
| `serving/` | Requests by route (`table` is `requests`) and by client (`clients`). |
| `snapshots/` | Range queries. `labels` is JSON text, and `value` is null where it was not finite. |
| `reports/` | Each day's spreadsheet. |
| `bills/` | Each closed month's bill. |
| `queries/` | The files of `gputally snapshot --push`. |

Null means unknown, never zero. Each table covers the same hours, so add up rows within one table only.
"""


class BadCard(Failure):
    """The card cannot be read. Days are still archived."""


class ArchiveCard:
    """A parsed README.md."""

    def __init__(self, data: bytes, origin: object) -> None:
        """Parse a card. Raises BadCard, or Failure for a newer format. `origin` names it in errors."""
        self.data = data
        try:
            if len(data) > MAX_TEXT_BYTES:
                raise ValueError
            text = decode_text(data)
            found = _HEADER.match(text)
            self._header, self._body = (found[1], text[found.end() :]) if found else ("", text)
            self._keys: dict[str, Any] = yaml.safe_load(self._header) or {}
            version = int(self._keys.get(_FORMAT_KEY, 0))
            self._declared = _declarations(self._keys)
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, yaml.YAMLError):
            raise BadCard(
                f"{origin} is not a dataset card of up to 1 MiB with a valid YAML header", "fix or delete it"
            ) from None
        if version > FORMAT:
            raise newer_format(origin, version)

    def completed(self) -> bytes:
        """The card with our declarations added. One that has them is unchanged, so releases never fight."""
        changes = {key: value for key, value in self._declared.items() if self._keys.get(key) != value}
        if not changes:
            return self.data
        return self._rewritten(changes, [] if _FORMAT_KEY in self._keys else [_TEXT])

    def joined(self, other: "ArchiveCard") -> "ArchiveCard":
        """This card, plus the keys and paragraphs that only the other has."""
        keys = {key: value for key, value in other._keys.items() if key not in self._keys}
        paragraphs = [text for text in other._body.split("\n\n") if text.strip() not in self._body]
        return (
            ArchiveCard(self._rewritten(keys, paragraphs), "The joined card") if keys or paragraphs else self
        )

    def _rewritten(self, changes: dict[str, Any], paragraphs: list[str]) -> bytes:
        # As text, to keep the user's comments and order.
        entries = [entry for entry in _ENTRY.split(self._header) if entry.partition(":")[0] not in changes]
        header = "".join(entries) + (_dump(changes) if changes else "")
        try:
            yaml.safe_load(header)
        except yaml.YAMLError:  # the header was in braces, or had anchors
            header = _dump(self._keys | changes)
        body = "\n\n".join(text.strip("\n") for text in (self._body, *paragraphs) if text.strip())
        return f"---\n{header}---\n\n{body}\n".encode()


def _declarations(keys: dict[str, Any]) -> dict[str, Any]:
    """The header keys that we maintain, keeping whatever the user or a later release put in them."""
    configs, infos = _entries(keys.get("configs")), _entries(keys.get("dataset_info"))
    for name, columns in _CONFIGS.items():
        files = [{"split": "train", "path": f"{name}/*/*.jsonl"}]
        _named(configs, name).setdefault("data_files", files)
        info = _named(infos, name)
        features = list(info.get("features") or [])
        known = {feature.get("name") for feature in features}
        added = [{"name": column, "dtype": kind} for column, kind in columns.items() if column not in known]
        info["features"] = features + added
    if not any(entry.get("default") or entry.get("config_name") == "default" for entry in configs):
        _named(configs, "usage")["default"] = True
    return {_FORMAT_KEY: FORMAT, "configs": configs, "dataset_info": infos}


def _entries(value: Any) -> list[dict[str, Any]]:
    return [{**entry} for entry in ([value] if isinstance(value, dict) else value or [])]


def _named(entries: list[dict[str, Any]], name: str) -> dict[str, Any]:
    for entry in entries:
        if entry.get("config_name") == name:
            return entry
    entries.append({"config_name": name})
    return entries[-1]


def _dump(keys: dict[str, Any]) -> str:
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)
