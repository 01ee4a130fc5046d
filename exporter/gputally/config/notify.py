"""The `notify` settings: where messages go, which ones, and for which team."""

import re
from pathlib import Path
from typing import Annotated, Literal, get_args

from gputally.common.values import nearest, quoted
from gputally.config.report import ReportConfig
from gputally.config.schema import section, setting

MAX_URL_LENGTH = 4000

Topic = Literal["alerts", "daily", "weekly", "monthly"]


def parse_service_url(text: str) -> str:
    """Check the outline of one of Apprise's URLs, without importing Apprise.

    No error quotes it, since it is a secret.
    """
    url = text.strip()
    if not re.match(r"[A-Za-z][A-Za-z0-9]{0,19}://", url):
        raise ValueError(
            "this is not one of Apprise's URLs, so write it like slack://TOKEN/channel, "
            "in quotes if it has a comma"
        )
    if len(url) > MAX_URL_LENGTH or not url.isprintable():
        raise ValueError(f"a URL is one line of up to {MAX_URL_LENGTH:,} characters, so remove the rest")
    if re.search(r"[\s;,][A-Za-z][A-Za-z0-9]*://", url):
        raise ValueError("this holds several URLs, so give each a line of its own")
    return url


@section
class NotifyConfig:
    urls: tuple[Annotated[str, parse_service_url], ...] = setting(
        "Apprise's URLs, such as `mailtos://…` or `slack://…`. They are secrets.", default=()
    )
    urls_file: Path | None = setting("A file with one on each line, read again for each use.", default=None)
    send: tuple[Topic, ...] = setting("Which messages they get.", default=get_args(Topic))
    team: str | None = setting("Only this team's part of each.", default=None, may_be_blank=False)

    def __post_init__(self) -> None:
        if not (self.urls or self.urls_file):
            raise ValueError("an entry needs somewhere to send to, so add urls or urls_file")
        if re.search(r"\w:/", str(self.urls_file)):  # errors name the file
            raise ValueError("urls_file names a file and this is a URL, so move it to urls")
        if not self.send:
            raise ValueError(f"send is empty, so choose from {', '.join(get_args(Topic))}")
        if self.team == "":
            raise ValueError("team is empty, so name one, or remove the key to send everybody's figures")

    @property
    def takes_summaries(self) -> bool:
        return any(topic != "alerts" for topic in self.send)

    def refuse_unknown_team(self, report: ReportConfig) -> None:
        """A mistyped team would hear nothing, and never know. Labels and accounts can name any team."""
        if self.team is None or self.team in report.teams or report.team_label or report.slurm_jobs:
            return
        near = nearest(self.team, report.teams)
        way_out = f"; did you mean {near}?" if near else ", so add it there"
        raise ValueError(f"notify.team {quoted(self.team)} is not in report.teams{way_out}")
