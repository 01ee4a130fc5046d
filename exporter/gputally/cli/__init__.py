"""The command line. Each command is a module with a `command`, imported only when it runs."""

import importlib
import os
import sys

import click

from gputally import __version__
from gputally.common.errors import Failure, UsageFailure, reason

COMMANDS = {
    "up": "Run the exporter, a local Prometheus and the daily export.",
    "serve": "Run the exporter alone.",
    "demo": "Run `up` on a simulated fleet with a week of history.",
    "top": "Show GPUs, holders and servers in the terminal.",
    "report": "Report allocated versus used GPUs.",
    "bill": "Work out what each team owes.",
    "snapshot": "Write range queries to a file.",
    "export": "Archive each finished day, and push to the Hub.",
    "restore": "Bring the archive back from the Hub.",
    "history": "Show a serving pool's history.",
    "jobs": "Show runs on Hugging Face Jobs.",
    "check": "Try the configuration and every source.",
    "bundle": "Write out the rules, runbook, dashboards and deployment files.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            from gputally.common.values import nearest, quoted

            if near := nearest(cmd_name, COMMANDS):
                raise UsageFailure(f"{quoted(cmd_name)} is not a command; did you mean {near}?")
            return None
        command: click.Command = importlib.import_module(f"gputally.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  gputally up\n  gputally report --date today -o today.xlsx",
)
@click.version_option(__version__, message="gputally %(version)s")
@click.pass_context
def _gputally(context: click.Context) -> None:
    """Who held which GPUs, how much of that time they used, and what it produced and cost."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


def main() -> None:
    # numpy would start a spinning thread for each core, and none of our arithmetic uses them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        status = _gputally.main(prog_name="gputally", standalone_mode=False)
        sys.stdout.flush()
    except Failure as failure:
        status = _complain(str(failure), failure.exit_status)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "gputally"
        cause = " ".join(error.format_message().replace(". Did", "; did").split()).rstrip(".")
        status = _complain(cause if cause.endswith("?") else f"{cause}; see `{command} --help`.", 2)
    except (click.Abort, KeyboardInterrupt):
        status = 130
    except BrokenPipeError:
        # The reader left, as `| head` does. Python would complain again at its last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except OSError as error:
        status = _complain(str(_os_failure(error)), 1)
    sys.exit(status if isinstance(status, int) else 0)


def _os_failure(error: OSError) -> Failure:
    """For an OSError that no command explained. It names the file, or else the command."""
    if error.filename:
        return Failure(
            f"Cannot use {error.filename} ({reason(error)})", "check its path, permissions and disk"
        )
    command = " ".join(["gputally", *sys.argv[1:2]])
    fix = "check the free disk space and this process's limits, then run it again"
    return Failure(f"A read or write by `{command}` failed ({reason(error)})", fix)


def _complain(sentence: str, status: int) -> int:
    click.echo(f"Error: {sentence}", err=True)
    return status
