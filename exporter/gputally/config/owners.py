from gputally.config.schema import Count, section, setting


@section
class OwnersConfig:
    limit: Count = setting("Owners past this many are folded into one.", default=1000)
