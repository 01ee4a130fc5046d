from pathlib import Path

from gputally.config.schema import section, setting


@section
class LogConfig:
    path: Path = setting("The access log, or a glob for several.")
    format: str = setting("`auto`, `combined`, `pipe`, `json`, or the `log_format` itself.", default="auto")
    pool: str = setting("The pool that its requests belong to.", default="default")
