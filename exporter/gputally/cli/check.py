from pathlib import Path

import click

from gputally.cli.options import config_option, examples

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command("check", epilog=examples("gputally check", "gputally check llm nginx --config config.yml"))
@click.argument("parts", nargs=-1, metavar="[PART]...")
@config_option
def command(parts: tuple[str, ...], config_file: Path | None) -> None:
    """Try the configuration and every source, and say what is wrong and how to fix it.

    Name parts, such as gpu, llm, nginx, prometheus or archive, to try those alone. The exit status is 1
    if anything failed.
    """
    from gputally.common.errors import Failure
    from gputally.common.findings import Level
    from gputally.config.load import find_file, load_config
    from gputally.reports.wording import printable
    from gputally.stack.checks import run_checks

    config = load_config(config_file)
    failed = 0
    for finding in run_checks(config, find_file(config_file), parts):
        failed += finding.level is Level.FAILED
        level = click.style(f"{finding.level.value:8}", fg=_COLOURS.get(finding.level.value))
        click.echo(f"{level}{printable(f'{finding.subject}: {finding.text}')}")
        if finding.fix:
            click.echo(f"{'':8}-> {printable(finding.fix)}")
    if failed:
        raise Failure(
            f"{failed} {'check' if failed == 1 else 'checks'} failed", "see the fixes above, marked ->"
        )
