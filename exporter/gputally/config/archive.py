from pathlib import Path
from typing import Literal

from gputally.config.schema import section, setting, user_folder


@section
class ArchiveConfig:
    directory: Path = setting(
        "Where the daily files are kept.", factory=lambda: user_folder("XDG_DATA_HOME", "~/.local/share")
    )
    repo: str | None = setting("The Hugging Face dataset to push to. It is created private.", default=None)
    formats: tuple[Literal["xlsx", "xls"], ...] = setting("Of the daily report.", default=("xlsx",))
    queries: dict[str, str] = setting("Your own PromQL, snapshotted beside the bundle's.", factory=dict)
    site: str | None = setting("This installation's name, when several share a repo.", default=None)
