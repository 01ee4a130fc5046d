from typing import Annotated

from gputally.config.schema import Duration, section, setting
from gputally.hub.names import parse_name, parse_repo


@section
class JobsConfig:
    bucket: Annotated[str, parse_repo] | None = setting(
        "The bucket that holds `runs/`. By default `NAMESPACE/embedding-runs`.", default=None
    )
    namespace: Annotated[str, parse_name] | None = setting(
        "The user or organisation that the jobs run under. By default the bucket's owner.", default=None
    )
    stale_after: Duration = setting(
        "A worker that is silent for this long is stale. It sends nothing while it loads a model or writes.",
        default=1800.0,
    )
