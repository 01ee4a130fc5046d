"""A proxy in front of a real Prometheus, which refuses what a managed service or a strict proxy does."""

import json
import re
from urllib.parse import parse_qsl, urlsplit

import requests

from tests.rigs.loopback import Handler, Server

_PARAMETERS = {"query", "time", "start", "end", "step", "timeout", "match[]"}
_NAME_PATTERN = re.compile(r"__name__\s*[=!]~")


class Refused(Exception):
    def __init__(self, status, message):
        self.status, self.body = status, json.dumps({"error": {"code": status, "message": message}}).encode()


def google(request):
    """From the errors that its users report, as in pyrra-dev/pyrra#1063."""
    for name, value in request.parameters:
        if name not in _PARAMETERS:
            cause = f"Cannot bind query parameter. Field '{name}' could not be found in request message."
            raise Refused(400, f'Invalid JSON payload received. Unknown name "{name}": {cause}')
        if _NAME_PATTERN.search(value):
            raise Refused(400, "=~ is not supported for the __name__ label")


def azure(request):
    """From "API limitations" in Azure Monitor's page on querying Prometheus metrics.

    It ignores case, and may return in lower case whatever the query does not spell.
    """
    given = dict(request.parameters)
    if _NAME_PATTERN.search(given.get("query", "")):
        raise Refused(400, "a query must be scoped to one metric")
    if request.api.startswith("query"):
        request.spell = lambda text: text if text in given["query"] else text.lower()
        return
    if any(name == "match[]" and re.search("[=!]~", value) for name, value in request.parameters):
        raise Refused(400, "regular expressions are not supported")
    if request.api.startswith("label/") and request.api != "label/__name__/values":
        raise Refused(400, "only the values of __name__ are listed")
    start = max(float(given["start"]), float(given["end"]) - 12 * 3600)
    request.parameters = [(name, start if name == "start" else value) for name, value in request.parameters]


def get_only(request):
    """As nginx with `limit_except GET`, and its default buffer for a request's line."""
    if request.command != "GET":
        raise Refused(403, "Forbidden")
    if len(request.requestline) > 8192:
        raise Refused(414, "Request-URI Too Large")


class Gateway(Server):
    """`manner` may change a request's `parameters`, set how to `spell` labels, or raise Refused."""

    def __init__(self, upstream, manner):
        super().__init__(_Handler)
        self.upstream, self.manner = upstream, manner
        self.url = f"http://{self.address}"


class _Handler(Handler):
    spell = None

    def do_POST(self):  # noqa: N802
        form = self.read_body().decode()
        target = urlsplit(self.path)
        self.api = target.path.removeprefix("/api/v1/")
        self.parameters = parse_qsl(target.query) + parse_qsl(form)
        try:
            self.server.manner(self)
            status, body = self._forward()
        except Refused as refusal:
            status, body = refusal.status, refusal.body
        self.send(status, body)

    do_GET = do_POST  # noqa: N815

    def _forward(self):
        with requests.Session() as session:
            session.trust_env = False
            url, place = (
                f"{self.server.upstream}/api/v1/{self.api}",
                "params" if self.command == "GET" else "data",
            )
            reply = session.request(self.command, url, timeout=60, **{place: self.parameters})
        if not (reply.ok and self.spell):
            return reply.status_code, reply.content
        document = reply.json()
        for series in document["data"]["result"]:
            if isinstance(series, dict):
                series["metric"] = dict(map(self.spell, pair) for pair in series["metric"].items())
        return reply.status_code, json.dumps(document).encode()
