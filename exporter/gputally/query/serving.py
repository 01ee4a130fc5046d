"""The recording rules for tokens, requests and errors, and for what a token costs."""

from gputally.query.promql import Scope
from gputally.query.sources.own import once_each
from gputally.series import gpus, http, llm

_MODEL = "cluster, pool, engine, model"
# A server is idle between requests, and llama.cpp may count a request's tokens only at its end.
_COST_WINDOW = 3600.0


def rules(selector: str = "", stretch: float = 1.0) -> dict[str, tuple[str, str]]:
    """Each rule's name, meaning and PromQL."""
    now, hour = Scope(selector, Scope().window * stretch), Scope(selector, _COST_WINDOW)

    def of_pools(name: str, *labels: str, matcher: str = "") -> str:
        return f"sum by (cluster, pool) ({once_each(now, name, ', '.join(labels), matcher)})"

    def of_backends(scope: Scope, name: str, *labels: str) -> str:
        return once_each(scope, name, ", ".join((*llm.MODEL, *labels)))

    requests = of_pools(http.REQUESTS.name, *http.REQUESTS.labels)
    failed = of_pools(http.REQUESTS.name, *http.REQUESTS.labels, matcher='status=~"5.."')
    errors = f"{failed} or (0 * {requests})"  # nginx logged requests, so no error is a known zero
    backend = f"{_MODEL}, instance, backend"
    tokens = of_backends(hour, llm.GENERATED_TOKENS.name)

    def per_token(amount: str, *labels: str) -> str:
        """Only backends that have both figures count, above the line and below."""
        by = ", ".join((_MODEL, *labels))
        above = f"sum by ({by}) (({amount}) and on ({backend}) ({tokens}))"
        below = f"sum by ({_MODEL}) (({tokens}) and on ({backend}) ({amount}))"
        return f"{above} / on ({_MODEL}) group_left () ({below} > 0)"

    price = f"max by (cluster, instance, gpu_model, currency) ({now.series(gpus.GPU_PRICE.name)})"
    # While the currency changes a model has two prices, and a join allows one.
    price = f"topk by (cluster, instance, gpu_model) (1, {price})"
    held = of_backends(hour, llm.GPU_ALLOCATED.name, "gpu_model")
    cost = f"({held}) * on (cluster, instance, gpu_model) group_left (currency) {price}"
    unpriced = f"({held}) unless on (cluster, instance, gpu_model) {price}"
    return {
        "pool:gputally_prompt_tokens:rate3m": (
            "Prompt tokens a second.",
            of_pools(llm.POOL_PROMPT_TOKENS.name, "pool"),
        ),
        "pool:gputally_generated_tokens:rate3m": (
            "Tokens generated a second.",
            of_pools(llm.POOL_GENERATED_TOKENS.name, "pool"),
        ),
        "pool:gputally_http_requests:rate3m": ("Requests a second.", requests),
        "pool:gputally_http_errors:rate3m": ("Requests a second that ended in a 5xx.", errors),
        "pool:gputally_http_errors_per_request:ratio_rate3m": (
            "The share of requests that ended in a 5xx. Absent while there are none at all.",
            f"({errors}) / ({requests} > 0)",
        ),
        "model:gputally_prompt_tokens:rate3m": (
            "Prompt tokens a second.",
            f"sum by ({_MODEL}) ({of_backends(now, llm.PROMPT_TOKENS.name)})",
        ),
        "model:gputally_generated_tokens:rate3m": (
            "Tokens generated a second.",
            f"sum by ({_MODEL}) ({of_backends(now, llm.GENERATED_TOKENS.name)})",
        ),
        "model:gputally_joules_per_token:ratio_rate1h": (
            "GPU energy for each generated token, idle time included.",
            per_token(of_backends(hour, llm.ENERGY.name, "gpu_model")),
        ),
        "model:gputally_cost_per_million_tokens:ratio_rate1h": (
            "The price of the GPU time held for a million generated tokens. Absent if any has no price.",
            f"(({per_token(cost, 'currency')}) * 1e6 / 3600) unless on ({_MODEL}) ({unpriced})",
        ),
    }
