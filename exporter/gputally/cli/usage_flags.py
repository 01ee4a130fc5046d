"""The flags that `report` and `bill` share: whose usage to read, and from where."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputally.cli.options import together
from gputally.cli.period import PeriodFlags, selector_option, source_option
from gputally.common.errors import UsageFailure

if TYPE_CHECKING:
    from gputally.archive.live import Live
    from gputally.config import Config
    from gputally.config.load import Overrides


class UsageFlags(PeriodFlags):
    team: str | None
    owner: str | None
    source: str | None
    selector: str | None
    from_archive: bool


usage_options = together(
    click.option("--team", metavar="NAME", help="Only this team, with nothing of anyone else."),
    click.option("--owner", metavar="NAME", help="Only this owner, with nothing of anyone else."),
    source_option,
    selector_option,
    click.option("--from-archive", is_flag=True, help="Read the archive's usage rows, with no Prometheus."),
)


def refuse_server_flags(flags: UsageFlags) -> None:
    """Raise UsageFailure for a flag that makes no sense beside --from-archive."""
    if flags["from_archive"] and (flags["source"] or flags["selector"] or flags["prometheus"]):
        raise UsageFailure(
            "--from-archive reads no server", "leave out --prometheus, --source and --selector"
        )


def live_reader(
    config: "Config", config_file: Path | None, overrides: "Overrides", flags: UsageFlags
) -> "Live":
    """What reads from Prometheus. `config` was loaded from `config_file` and `overrides`."""
    from gputally.archive.live import Live
    from gputally.config.load import load_config

    # The export asks the configured server, whichever this command was given.
    of_export = load_config(
        config_file, {key: overrides[key] for key in overrides if key != "prometheus.url"}
    )
    return Live(config, of_export, flags["source"] or "auto", flags["selector"] or "")
