"""The Hub dataset card for the day files.

Days with different columns load together only if it declares them all.
"""

import re

import yaml

from gputally.outputs.live_files.day_files import Columns

CARD = "README.md"
MAX_CARD_BYTES = 1 << 20

_PLAIN = r"[\w.-]{1,100}"


def card_text(columns: Columns, folder: str) -> str:
    """The card that declares these columns."""
    features = "".join(
        f'  - {{name: "{name}", dtype: "{_type(name, numeric)}"}}\n'
        for name, numeric in columns.items()
        if re.fullmatch(_PLAIN, name)
    )
    return (
        "---\n"
        "configs:\n"
        "- config_name: default\n"
        "  data_files:\n"
        f'  - {{split: train, path: "{folder}/metrics-*.jsonl"}}\n'
        "dataset_info:\n"
        f"  features:\n{features}"
        "---\n"
        "# Serving metrics\n\n"
        "llama.cpp and GPU figures, in a file for each UTC day. gputally adds new columns to this card\n"
        "for as long as nobody edits it.\n"
    )


def columns_of(text: str, folder: str) -> Columns | None:
    """The columns that a card declares, or None for a card that `card_text` did not write."""
    try:
        header = yaml.load(text.partition("\n---\n")[0], yaml.BaseLoader)
        columns = {each["name"]: each["dtype"] == "float64" for each in header["dataset_info"]["features"]}
    except (yaml.YAMLError, RecursionError, KeyError, TypeError):
        return None
    return columns if text == card_text(columns, folder) else None


def _type(name: str, numeric: bool) -> str:
    return "float64" if numeric else "timestamp[us, tz=UTC]" if name == "ts" else "string"
