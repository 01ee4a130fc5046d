"""Maps a request's method, path and status to a bounded set of label values."""

import fnmatch
import re
from collections.abc import Sequence

OTHER = "other"

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
_STATUSES = frozenset(map(str, range(100, 600)))
_LLM_PATHS = (
    # OpenAI's and Anthropic's APIs
    "/v1/chat/completions /v1/completions /v1/embeddings /v1/responses /v1/responses/* /v1/models "
    "/v1/models/* /v1/messages /v1/messages/count_tokens /v1/rerank /v1/score /v1/audio/speech "
    "/v1/audio/transcriptions /v1/audio/translations /v1/images/generations "
    # llama.cpp
    "/chat/completions /completion /completions /embedding /embeddings /infill /rerank /reranking "
    "/tokenize /detokenize /apply-template /models /props /slots "
    # Ollama
    "/api/chat /api/generate /api/embed /api/embeddings /api/tags /api/ps /api/show /api/pull /api/version "
    # TGI and SGLang, and what all have
    "/generate /generate_stream /info / /health /metrics"
)


def method_label(method: str) -> str:
    return method if method in _METHODS else OTHER


def status_label(status: str) -> str:
    return status if status in _STATUSES else OTHER


class Routes:
    """Maps paths to routes.

    An exact route wins, then the first pattern that fits, and the rest are `other`.
    """

    def __init__(self, own: Sequence[str] = ()) -> None:
        routes = [*own, *_LLM_PATHS.split()]
        self._exact = frozenset(route for route in routes if "*" not in route)
        self._patterns = {f"route{place}": route for place, route in enumerate(routes) if "*" in route}
        choices = (
            f"(?P<{name}>{fnmatch.translate(route.replace('[', '[[]'))})"
            for name, route in self._patterns.items()
        )
        self._fits = re.compile("|".join(choices)).match

    def label(self, path: str) -> str:
        if path in self._exact:
            return path
        found = self._fits(path)
        return self._patterns[found.lastgroup or ""] if found else OTHER
