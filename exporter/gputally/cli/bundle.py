from pathlib import Path

import click

from gputally.cli.options import config_option, examples


@click.command(
    "bundle", epilog=examples("gputally bundle monitoring", "gputally bundle monitoring --source dcgm")
)
@click.argument("folder", type=click.Path(path_type=Path), metavar="DIR")
@click.option("--source", metavar="NAME", help="Only the rules of this source, such as dcgm. [default: all]")
@click.option(
    "--runbook-url", default="", metavar="URL", help="Where you publish docs/runbook.md. Alerts link to it."
)
@click.option("--force", is_flag=True, help="Overwrite files that differ.")
@config_option
def command(
    folder: Path, source: str | None, runbook_url: str, force: bool, config_file: Path | None
) -> None:
    """Write the rules, their runbook, dashboards and deployment files into DIR.

    The rules come as files in rules/, and as a PrometheusRule in deploy/kubernetes/. That holds one
    source: the one named, else gputally.
    """
    from gputally.config.load import load_config
    from gputally.stack.bundle import bundle_files, write_bundle

    load_config(config_file)  # the bundle does not depend on it, but a mistake in it is reported
    files = bundle_files(source, runbook_url)
    write_bundle(files, folder.expanduser(), force=force)
    click.echo(
        f"Wrote {len(files)} files in {folder}: {', '.join(sorted({name.split('/')[0] for name in files}))}."
    )
