import re
from pathlib import Path
from typing import Annotated, Literal

from gputally.common.values import quoted
from gputally.config.schema import Duration, section, setting, user_folder
from gputally.hub.names import parse_repo

# A day is finished this long after its midnight, when its last samples have arrived.
WAIT_AFTER_MIDNIGHT = 600.0
SITE = r"\w[\w.-]{0,39}"


def _parse_site(text: str) -> str:
    if not re.fullmatch(SITE, text.strip()):
        raise ValueError(f"{quoted(text)} goes in file names, so use up to 40 letters, digits, - and _")
    return text.strip()


@section
class ArchiveConfig:
    directory: Path = setting(
        "Where the daily files are kept.", factory=lambda: user_folder("XDG_DATA_HOME", "~/.local/share")
    )
    repo: Annotated[str, parse_repo] | None = setting(
        "The Hugging Face dataset to push to, as `OWNER/NAME`. It is created private.", default=None
    )
    allow_public: bool = setting("Push even if the repo is public. The files name users.", default=False)
    allow_public_details: bool = setting(
        "Also push the details to a public repo: the folders that name pods, jobs and clients.", default=False
    )
    timeout: Duration = setting("The time that a whole push or restore may take.", default=600.0)
    formats: tuple[Literal["xlsx", "xls"], ...] = setting("Of the daily report.", default=("xlsx",))
    queries: dict[str, str] = setting("Your own PromQL, snapshotted beside the bundle's.", factory=dict)
    site: Annotated[str, _parse_site] = setting(
        "This installation's name, when several share a repo.", default=""
    )
    source: str = setting("The family of series to archive, as for `report --source`.", default="auto")
    selector: str = setting("Archive only the series that match, as for `report --selector`.", default="")
    textfile: Path | None = setting(
        "A `.prom` file for node_exporter that gets the export's series, on a host with no exporter.",
        default=None,
    )
