from itertools import chain
from pathlib import Path

import click

from gputally.cli.options import config_option, examples

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command(
    "check",
    epilog=examples(
        "gputally check",
        "gputally check llm nginx --config config.yml",
        "gputally check gpu --record gpu.json --load",
        "gputally check notify --send",
    ),
)
@click.argument("parts", nargs=-1, metavar="[PART]...")
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="With gpu: compare our readings with nvidia-smi's, and save the driver's answers, names masked.",
)
@click.option(
    "--load",
    is_flag=True,
    help="With --record: also run 5 seconds of work on a free card, and check its time and owner.",
)
@click.option("--send", is_flag=True, help="With notify: send a test message to each URL.")
@click.option("--prometheus", metavar="URL", help="The server to try. [default: prometheus.url]")
@config_option
def command(
    parts: tuple[str, ...],
    record: Path | None,
    load: bool,
    send: bool,
    prometheus: str | None,
    config_file: Path | None,
) -> None:
    """Try the configuration and every source, and say what is wrong and how to fix it.

    Name parts, such as gpu, llm, nginx, prometheus, archive or notify, to try those alone. The exit
    status is 1 if anything failed.
    """
    from gputally.common.errors import Failure, UsageFailure
    from gputally.common.files import can_write_in
    from gputally.common.findings import Level
    from gputally.common.text import counted, printable
    from gputally.config.load import find_file, load_config
    from gputally.stack.checks import run_checks

    if load and not record:
        raise UsageFailure("--load needs --record", "add `--record FILE`")
    if record and "gpu" not in parts:
        raise UsageFailure("--record is for the part gpu", "run `gputally check gpu --record FILE`")
    if send and "notify" not in parts:
        raise UsageFailure("--send is for the part notify", "run `gputally check notify --send`")
    if record and not can_write_in(record.absolute().parent):
        raise UsageFailure(f"Cannot write {record}", "name a file that this user can write")
    config = load_config(config_file, {"prometheus.url": ("--prometheus", prometheus)})
    findings = run_checks(config, find_file(config_file), parts, send=send)
    if record:
        from gputally.collectors.gpu.recording.record import record as record_gpus

        findings = chain(findings, record_gpus(config, record, load=load))
    failed = 0
    for finding in findings:
        failed += finding.level is Level.FAILED
        level = click.style(f"{finding.level.value:8}", fg=_COLOURS.get(finding.level.value))
        click.echo(f"{level}{printable(f'{finding.subject}: {finding.text}')}")
        if finding.fix:
            click.echo(f"{'':8}-> {printable(finding.fix)}")
    if failed:
        raise Failure(f"{counted(failed, 'check')} failed", "see the fixes above, marked ->")
