"""Maps a request's method, path and status to a bounded set of label values."""

import fnmatch
import re
from collections.abc import Sequence

from gputally.series.http import AUXILIARY_ROUTES, INFERENCE_ROUTES, NO_INFERENCE_ROUTES, OTHER_ROUTE

OTHER = OTHER_ROUTE

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
_STATUSES = frozenset(map(str, range(100, 600)))


def method_label(method: str) -> str:
    return method if method in _METHODS else OTHER


def status_label(status: str) -> str:
    return status if status in _STATUSES else OTHER


def is_inference(method: str, route: str) -> bool:
    return method == "POST" and route not in NO_INFERENCE_ROUTES


class Routes:
    """Maps paths to routes.

    An exact route wins, then the first pattern that fits, and the rest are `other`.
    """

    def __init__(self, own: Sequence[str] = ()) -> None:
        routes = [*own, *INFERENCE_ROUTES, *AUXILIARY_ROUTES]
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
