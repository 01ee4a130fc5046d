from grafana_foundation_sdk.models import units
from grafana_foundation_sdk.models.dashboard import Dashboard

from gputally.series import Metric, gpus, http, llm
from grafana.generator.frame import any_of, chosen, currency, dashboard, narrowed, narrowing
from grafana.generator.panels import RATIO, Column, figure, graph, listing
from grafana.generator.promql import call, total
from grafana.generator.usage import IN_CURRENCY, NO_PRICE, NO_PRICE_NOTE

MODEL = "pool, model"
CLIENT = "pool, client"
BACKEND = "cluster, instance, pool, backend, model"
LEGEND = "{{pool}}: {{model}}"
RANGE, STEP = "increase({}[$__range])", "rate({}[$__rate_interval])"
PER_TOKEN = "For generated tokens, idle time included. Only servers with both figures count."
JOULES = "suffix:J"  # Grafana's own unit would put millijoules beside joules
PER_SECOND = "suffix:/s"


def _series(metric: Metric, over: str, *matchers: str, suffix: str = "") -> str:
    labels = ("job", "instance", *(label for label in ("pool", "model") if label in metric.labels))
    return over.format(narrowed(f"{metric.name}{suffix}", labels, *matchers))


def _each(metric: Metric, over: str = "{}", *matchers: str, suffix: str = "") -> str:
    """Each series once, also where an exporter is scraped twice."""
    labels = dict.fromkeys(("cluster", "instance", *metric.labels, *(["le"] if suffix else [])))
    return call(f"max by ({', '.join(labels)}) ", _series(metric, over, *matchers, suffix=suffix))


def _quantile(share: float, metric: Metric, over: str, by: str = "") -> str:
    buckets = total(_each(metric, over, suffix="_bucket"), ", ".join(filter(None, (by, "le"))))
    return f"histogram_quantile({share}, {buckets}) >= 0"  # with no request it is NaN


def _errors(over: str, by: str = "") -> str:
    """Where nginx logged requests, no 5xx is a known zero."""
    requests, failed = (total(_each(http.REQUESTS, over, *only), by) for only in ((), ('status=~"5.."',)))
    return f"({failed} or 0 * {requests})\n/ ({requests} > 0)"


def _share_of_pool() -> str:
    seconds = _each(http.CLIENT_SECONDS, RANGE)
    return f"{total(seconds, CLIENT)}\n/ on (pool) group_left () ({total(seconds, 'pool')} > 0)"


def _per_token(amount: str, metric: Metric, over: str, by: str) -> str:
    """`amount` is made from `metric`. Only backends that have both it and tokens count."""
    above = f"{amount}\nand on ({BACKEND}) {_series(llm.GENERATED_TOKENS, over)}"
    below = f"{_each(llm.GENERATED_TOKENS, over)}\nand on ({BACKEND}) {_series(metric, over)}"
    return f"{total(above, by)}\n/ ({total(below, by)} > 0)"


def _joules(over: str, by: str = "") -> str:
    return _per_token(_each(llm.ENERGY, over), llm.ENERGY, over, by)


def _cost(over: str, by: str = "") -> str:
    card = "cluster, instance, gpu_model"
    price = f"{gpus.GPU_PRICE.name}{{{chosen('job', 'instance', 'currency')}}}[$__range] @ end()"
    prices = (
        f"max by ({card}) (last_over_time({price}))\n"
        f"or {NO_PRICE} * group by ({card}) ({_series(llm.GPU_ALLOCATED, over)})"
    )
    priced = f"{_each(llm.GPU_ALLOCATED, over)}\n{call(f'* on ({card}) group_left () ', prices)}"
    return f"{NO_PRICE_NOTE}\n{_per_token(priced, llm.GPU_ALLOCATED, over, by)} * 1e6 / 3600 >= 0"


def build() -> Dashboard:
    cost = f"Cost per million tokens {IN_CURRENCY}"
    return dashboard(
        "Serving",
        "What does each pool and model produce, how fast, and at what cost?",
        since="24h",
        variables=[
            *narrowing(("job", "instance", "pool"), llm.POOL_BACKENDS.name, http.REQUESTS.name),
            any_of("model", f"{llm.MODEL_LOADED.name}{{{chosen('job', 'instance', 'pool')}}}"),
            currency(),
        ],
        panels=[
            figure(
                "Generated tokens",
                "Over the range.",
                total(_each(llm.GENERATED_TOKENS, RANGE)),
                units.Short,
                decimals=1,
            ),
            figure(
                "Requests",
                "That nginx logged for the pools, whatever the model.",
                total(_each(http.REQUESTS, RANGE)),
            ),
            figure(
                "Errors",
                "The share of them that ended in a 5xx.",
                _errors(RANGE),
                RATIO,
                decimals=2,
                limits={0.01: "orange", 0.05: "red"},
            ),
            figure(
                "First byte, p95",
                "Until a server's headers reached nginx.",
                _quantile(0.95, http.FIRST_BYTE, RANGE),
                units.Seconds,
                decimals=1,
            ),
            figure("Energy per token", PER_TOKEN, _joules(RANGE), JOULES, decimals=2),
            figure(cost, PER_TOKEN, _cost(RANGE), decimals=2),
            listing(
                "Models",
                f"Over the range. A blank is unknown. {PER_TOKEN}",
                {"pool": "Pool", "model": "Model"},
                [
                    Column("Prompt tokens", total(_each(llm.PROMPT_TOKENS, RANGE), MODEL)),
                    Column("Generated tokens", total(_each(llm.GENERATED_TOKENS, RANGE), MODEL)),
                    Column(
                        "GPU-hours", f"{total(_each(llm.GPU_ALLOCATED, RANGE), MODEL)} / 3600", decimals=1
                    ),
                    Column("Energy per token", _joules(RANGE, MODEL), JOULES, decimals=2),
                    Column("Cost per million tokens", _cost(RANGE, MODEL), decimals=2),
                ],
                sort_by=["Generated tokens"],
                height=5,
            ),
            listing(
                "Clients",
                "Inference requests over the range, where `nginx[].client` is set. Errors are 5xx. "
                "The report splits each pool's cost by these seconds.",
                {"pool": "Pool", "client": "Client"},
                [
                    Column("Requests", total(_each(http.CLIENT_REQUESTS, RANGE), CLIENT)),
                    Column("Errors", total(_each(http.CLIENT_ERRORS, RANGE), CLIENT)),
                    Column("Seconds", total(_each(http.CLIENT_SECONDS, RANGE), CLIENT)),
                    Column("Share of the pool", _share_of_pool(), RATIO, decimals=1),
                ],
                sort_by=["Seconds"],
                height=7,
            ),
            graph(
                "Generated tokens",
                "Ollama has them from 0.30, with LLAMA_ARG_ENDPOINT_METRICS=1.",
                {LEGEND: total(_each(llm.GENERATED_TOKENS, STEP), MODEL)},
                PER_SECOND,
                width=8,
            ),
            graph(
                "Prompt tokens",
                "llama.cpp leaves out those that it found in its cache.",
                {LEGEND: total(_each(llm.PROMPT_TOKENS, STEP), MODEL)},
                PER_SECOND,
                width=8,
            ),
            graph(
                "Queues",
                "Requests being worked on, and waiting.",
                {
                    f"{LEGEND} running": total(_each(llm.REQUESTS_RUNNING), MODEL),
                    f"{LEGEND} waiting": total(_each(llm.REQUESTS_WAITING), MODEL),
                },
                width=8,
            ),
            graph(
                "Request time",
                "From a request's first byte to its reply's last, in nginx.",
                {
                    f"{{{{pool}}}} p{share * 100:.0f}": _quantile(share, http.REQUEST_DURATION, STEP, "pool")
                    for share in (0.5, 0.95)
                },
                units.Seconds,
                width=8,
            ),
            graph(
                "Time to the first byte and token, p95",
                "The first byte is from nginx, and the first token from vLLM or SGLang.",
                {
                    "{{pool}} first byte": _quantile(0.95, http.FIRST_BYTE, STEP, "pool"),
                    f"{LEGEND} first token": _quantile(0.95, llm.FIRST_TOKEN, STEP, MODEL),
                },
                units.Seconds,
                width=8,
            ),
            graph(
                "KV cache in use",
                "Of the fullest server. llama.cpp does not publish it.",
                {LEGEND: f"max by ({MODEL}) ({_each(llm.KV_CACHE_USAGE)})"},
                RATIO,
                width=8,
            ).max(1),
            graph(
                "Requests",
                "499 is a client that gave up.",
                {"{{pool}} {{status}}": total(_each(http.REQUESTS, STEP), "pool, status")},
                PER_SECOND,
                width=8,
            ),
            graph(
                "Errors",
                "The share of requests that ended in a 5xx.",
                {"{{pool}}": _errors(STEP, "pool")},
                RATIO,
                width=8,
            ),
            graph(
                "Servers",
                "One that sleeps is up.",
                {
                    "{{pool}} up": total(_each(llm.UP), "pool"),
                    "{{pool}} down": total(f"1 - {_each(llm.UP)}", "pool"),
                },
                width=8,
            ),
            graph("Energy per token", PER_TOKEN, {LEGEND: _joules(STEP, MODEL)}, JOULES),
            graph(cost, PER_TOKEN, {LEGEND: _cost(STEP, MODEL)}),
        ],
    )
