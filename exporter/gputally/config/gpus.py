from gputally.config.schema import Duration, section, setting


@section
class GpusConfig:
    interval: Duration = setting("How often each GPU is read.", default=1.0)
