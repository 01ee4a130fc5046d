"""Writes the same seeded requests as pipe, combined and JSON logs.

Latencies are log-normal. One request in 20 has a query string, and 3 in 100 have a junk path of their own.
"""

import random
import time
from bisect import bisect_left
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

from gputally.series.http import BUCKETS

FORMATS = {
    "pipe": "{iso}|{method}|{uri}|{status}|{client}|{seconds:.3f}\n",
    "combined": (
        '{client} - - [{local}] "{method} {uri} HTTP/1.1" {status} {size} "-" "{agent}" {seconds:.3f}\n'
    ),
    "json": (
        '{{"time":"{iso}","remote_addr":"{client}","method":"{method}","uri":"{uri}","status":{status},'
        '"bytes":{size},"request_time":{seconds:.3f},"user_agent":"{agent}"}}\n'
    ),
}
# Method, route, and the mean and deviation of the logarithm of its seconds; then its weight.
ROUTES = {
    ("POST", "/v1/chat/completions", 1.2, 1.0): 50,
    ("POST", "/v1/completions", 0.7, 1.0): 10,
    ("POST", "/v1/embeddings", -2.8, 0.7): 12,
    ("GET", "/v1/models", -6, 0.6): 6,
    ("GET", "/health", -6.5, 0.5): 12,
    ("GET", "/metrics", -5.5, 0.5): 4,
    ("GET", "/", -6, 0.5): 3,
    ("GET", "other", -7, 0.5): 3,
}
STATUSES = {"200": 93, "400": 1.5, "401": 1, "429": 1.5, "499": 1.5, "500": 0.5, "502": 0.5, "503": 0.5}
AGENTS = (
    "OpenAI/Python 1.54.3",
    "python-requests/2.32.3",
    "curl/8.5.0",
    "Go-http-client/1.1",
    "node-fetch/1.0",
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0 Safari/537.36",
)
JUNK = ("/wp-admin/{:x}.php", "/.git/objects/{:x}", "/static/{:x}.js", "/cgi-bin/{:x}?a=b%20c", "/v1/{:x}")


@dataclass
class Truth:
    requests: Counter = field(default_factory=Counter)  # by method, route and status
    buckets: Counter = field(default_factory=Counter)  # by route and the bucket's number
    milliseconds: int = 0
    size: int = 0
    inference: int = 0  # requests


def write_logs(folder, count):
    """Writes `folder/FORMAT.log`, over one day."""
    draw, truth = random.Random(1), Truth()
    routes = draw.choices(list(ROUTES), ROUTES.values(), k=count)
    statuses = draw.choices(list(STATUSES), STATUSES.values(), k=count)
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / f"{name}.log").open("w")) for name in FORMATS}
        for number, ((method, route, mean, deviation), status) in enumerate(
            zip(routes, statuses, strict=True)
        ):
            uri = route + (f"?request_id={draw.getrandbits(40):x}" if draw.random() < 0.05 else "")
            if route == "other":
                uri, status = draw.choice(JUNK).format(draw.getrandbits(40)), "404"
            milliseconds = int(1000 * draw.lognormvariate(mean, deviation))
            moment, client = time.gmtime(1_800_000_000 + number * 86400 // count), draw.randrange(2000)
            fields = {
                "iso": time.strftime("%Y-%m-%dT%H:%M:%S+00:00", moment),
                "local": time.strftime("%d/%b/%Y:%H:%M:%S +0000", moment),
                "client": f"10.{client % 250}.{client // 250}.17",
                "agent": AGENTS[client % len(AGENTS)],
                "method": method,
                "uri": uri,
                "status": status,
                "size": draw.getrandbits(15),
                "seconds": milliseconds / 1000,
            }
            for name, file in files.items():
                file.write(FORMATS[name].format_map(fields))
            truth.requests[method, route, status] += 1
            truth.buckets[route, bisect_left(BUCKETS, milliseconds / 1000)] += 1
            truth.milliseconds += milliseconds
            truth.inference += method == "POST"
            truth.size += fields["size"]
    return truth
