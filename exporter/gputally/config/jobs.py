from gputally.config.schema import section, setting


@section
class JobsConfig:
    bucket: str | None = setting("The bucket that holds `runs/`.", default=None)
    namespace: str | None = setting("The user or organisation that the jobs run under.", default=None)
