"""Writes the reference tables of docs/series.md and docs/configuration.md from the source."""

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
from gputally.config.schema import key_of

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- From here on, this page is written by scripts/reference.py. -->\n"
AREAS = {"gpus": "GPUs", "llm": "LLM servers", "http": "Requests", "host": "Host", "jobs": "Jobs"}
HOME_FOLDERS = {"state_dir": "~/.local/state/gputally", "archive.directory": "~/.local/share/gputally"}


def series_tables() -> Iterator[str]:
    others = sorted({found.name for found in pkgutil.iter_modules(gputally.series.__path__)} - set(AREAS))
    for area in (*AREAS, *others):
        module = importlib.import_module(f"gputally.series.{area}")
        yield f"\n## {AREAS.get(area, area.title())}\n\n{inspect.getdoc(module)}\n"
        yield "| Series | Type | Labels | Meaning |\n|---|---|---|---|"
        for metric in vars(module).values():
            if isinstance(metric, gputally.series.Metric):
                labels = ", ".join(f"`{label}`" for label in metric.labels if label != "le")
                yield _row(f"`{metric.name}`", metric.kind, labels, metric.help)


def setting_tables() -> Iterator[str]:
    yield "\n| Key | Default | Meaning |\n|---|---|---|"
    yield from _setting_rows(Config, "")


def _setting_rows(cls: Any, prefix: str) -> Iterator[str]:
    for field in dataclasses.fields(cls):
        key, kind, doc = prefix + key_of(field), without_none(field.type), field.metadata["doc"]
        item = get_args(kind)[0] if get_origin(kind) is tuple else None
        if dataclasses.is_dataclass(item or kind):
            yield _row(f"**`{key}`**", "", doc)
            yield from _setting_rows(item or kind, f"{key}[]." if item else f"{key}.")
        else:
            yield _row(f"`{key}`", _default(key, field, kind), doc)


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


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def pages() -> dict[Path, str]:
    tables = {DOCS / "series.md": series_tables(), DOCS / "configuration.md": setting_tables()}
    return {
        path: path.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"
        for path, lines in tables.items()
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
