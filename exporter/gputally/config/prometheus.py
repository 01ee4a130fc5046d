from gputally.config.schema import Url, section, setting


@section
class PrometheusConfig:
    url: Url = setting("Prometheus, or a server with its query API.", default="http://127.0.0.1:9090")
