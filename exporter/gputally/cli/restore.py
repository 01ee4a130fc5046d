from pathlib import Path

import click

from gputally.cli.options import config_option, examples


@click.command("restore", epilog=examples("GPUTALLY_ARCHIVE_REPO=acme/gpu-usage gputally restore"))
@config_option
@click.option(
    "--force",
    is_flag=True,
    help="Also replace the local files that differ, unless the Hub's are another machine's.",
)
def command(config_file: Path | None, force: bool) -> None:
    """Bring the archive back from the Hub, for every site. Files that are already here are not fetched."""
    from gputally.archive.restore import restore
    from gputally.config.load import load_config

    restore(load_config(config_file).archive, click.echo, force=force)
