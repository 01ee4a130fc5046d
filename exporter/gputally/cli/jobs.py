from pathlib import Path

import click

from gputally.cli.options import config_option, examples


@click.command(
    "jobs",
    epilog=examples("gputally jobs --namespace acme", "gputally jobs 20260310-120000-a1b2c3 --watch"),
)
@click.argument("run", required=False)
@config_option
@click.option(
    "--bucket", metavar="OWNER/NAME", help="Where the runs are. [default: NAMESPACE/embedding-runs]"
)
@click.option(
    "--namespace", metavar="NAME", help="Whose jobs. [default: the bucket's owner, else the token's]"
)
@click.option("--watch", is_flag=True, help="Keep it live until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print one object; with --watch, one on each line.")
def command(
    run: str | None,
    config_file: Path | None,
    bucket: str | None,
    namespace: str | None,
    watch: bool,
    as_json: bool,
) -> None:
    """List the runs on Hugging Face Jobs, or show one RUN's progress, cost and ETA."""
    from gputally.cli.jobs_view import show
    from gputally.config.load import load_config

    flags = {"jobs.bucket": ("--bucket", bucket), "jobs.namespace": ("--namespace", namespace)}
    show(load_config(config_file, flags).jobs, run, watch=watch, as_json=as_json)
