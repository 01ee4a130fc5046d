from pathlib import Path

from gputally.config.schema import section, setting


@section
class RedisConfig:
    url: str = setting("Such as `redis://127.0.0.1:6379/0`.")
    node_id: str | None = setting("This node's `host:port` in SOLLOL's pool.", default=None)


@section
class FilesConfig:
    directory: Path = setting("Where the live files are written.")


@section
class OutputsConfig:
    redis: RedisConfig | None = setting("SOLLOL's feed.", default=None)
    files: FilesConfig | None = setting("Live JSON and text files.", default=None)
