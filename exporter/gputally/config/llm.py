from pathlib import Path

from gputally.config.schema import Duration, section, setting


@section
class BackendConfig:
    url: str = setting("One server, or a range of ports: `http://127.0.0.1:7861-7876`.")
    pool: str = setting("The group that its tokens add up in.", default="default")
    api_key_file: Path | None = setting("A file that holds its key.", default=None)
    sleep_idle_seconds: Duration | None = setting(
        "Its sleep limit, where its command line cannot be read.", default=None
    )


@section
class LlmConfig:
    discover: bool = setting("Find servers among this host's processes.", default=True)
    backends: tuple[BackendConfig, ...] = setting("Servers to poll.", default=())
