"""Writes the lists of series and settings in docs/reference/ from the source."""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import gputally.series
from gputally.common.values import format_duration, parse_duration
from gputally.config import Config
from gputally.config.convert import without_none
from gputally.config.credentials import Credentials
from gputally.config.prometheus import PrometheusConfig
from gputally.config.schema import key_of

DOCS = Path(__file__).parents[1] / "docs/reference"
MARK = "<!-- From here on, this page is written by scripts/reference.py. -->\n"
AREAS = {"gpus": "GPUs", "llm": "LLM servers", "http": "Requests", "host": "Host", "jobs": "Jobs"}
HOME_FOLDERS = {"state_dir": "~/.local/state/gputally", "archive.directory": "~/.local/share/gputally"}


def series_lists() -> Iterator[str]:
    others = sorted({found.name for found in pkgutil.iter_modules(gputally.series.__path__)} - set(AREAS))
    for area in (*AREAS, *others):
        module = importlib.import_module(f"gputally.series.{area}")
        yield f"\n## {AREAS.get(area, area.title())}\n\n{inspect.getdoc(module)}\n"
        for metric in vars(module).values():
            if isinstance(metric, gputally.series.Metric):
                labels = ",".join(label for label in metric.labels if label != "le")
                selector = f"{metric.name}{{{labels}}}" if labels else metric.name
                kind_by_name = "counter" if metric.name.endswith("_total") else "gauge"
                note = "" if metric.kind == kind_by_name else f" ({metric.kind})"
                yield f"- `{selector}`{note}: {metric.help}"


def setting_lists() -> Iterator[str]:
    for field in dataclasses.fields(Config):
        key, section = key_of(field), _section(field)
        yield f"\n### {key}\n\n{field.metadata['doc']}"
        if section:
            yield "It is a list, whose items have these keys.\n" if get_origin(field.type) is tuple else ""
            yield from _setting_list(section, f"{key}.", "")
        else:
            yield f"The default is {_default(key, field, without_none(field.type))}."


def _section(field: Any) -> Any:
    """Return the dataclass that holds a setting's own keys, or those of each of its items. Else None."""
    kind = without_none(field.type)
    item = get_args(kind)[0] if get_origin(kind) is tuple else kind
    return item if dataclasses.is_dataclass(item) else None


def _setting_list(section: Any, prefix: str, indent: str) -> Iterator[str]:
    # The keys for signing in are the same everywhere, so they are listed once.
    signs_in = issubclass(section, Credentials) and section is not PrometheusConfig
    shared = [field.name for field in dataclasses.fields(Credentials)] if signs_in else []
    for field in dataclasses.fields(section):
        if field.name in shared:
            continue
        key, kind, inner = key_of(field), without_none(field.type), _section(field)
        note = "list" if inner and get_origin(kind) is tuple else _default(prefix + key, field, kind)
        yield f"{indent}- `{key}`{f' ({note})' if note else ''}: {field.metadata['doc']}"
        if inner:
            yield from _setting_list(inner, f"{prefix}{key}.", indent + "  ")
    if shared:
        yield f"{indent}- {', '.join(f'`{name}`' for name in shared)}: As under `prometheus`."


def _default(key: str, field: Any, kind: Any) -> str:
    if field.default is field.default_factory:
        return "required"
    value = HOME_FOLDERS.get(key) or (
        field.default_factory() if callable(field.default_factory) else field.default
    )
    if value in (None, "", (), {}):
        return ""
    if get_origin(kind) is Annotated and kind.__metadata__[0] is parse_duration:
        return f"`{format_duration(value)}`"
    if get_origin(kind) is tuple:
        return f"`[{', '.join(map(str, value))}]`"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def pages() -> dict[Path, str]:
    lists = {DOCS / "series.md": series_lists(), DOCS / "configuration.md": setting_lists()}
    return {
        path: path.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"
        for path, lines in lists.items()
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
