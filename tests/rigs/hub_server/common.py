"""What the routes share."""

import hashlib
import re
import time
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import urlencode

USER = "tester"
ID = r"([\w-][\w.-]*/[\w-][\w.-]*)"
ROUTES = []
site = SimpleNamespace(root=None, url=None, page_size=1000)


class Refuse(Exception):
    def __init__(self, status, message, code=None, headers=None, **extra):
        head = {"X-Error-Message": message.encode("ascii", "replace").decode(), **(headers or {})}
        if code:
            head["X-Error-Code"] = code
        self.reply = status, {"error": message, **extra}, head


def route(methods, pattern):
    def add(handler):
        ROUTES.append((methods.split(), re.compile(pattern), handler))
        return handler

    return add


def iso(t=None):
    return datetime.fromtimestamp(t or time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")  # a test may read the file meanwhile
    partial.write_bytes(data)
    partial.replace(path)


def put_blob(data):
    sha = hashlib.sha256(data).hexdigest()
    write(site.root / "blobs" / sha, data)
    return sha


def get_blob(sha):
    if not re.fullmatch("[0-9a-f]{64}", sha) or not (site.root / "blobs" / sha).exists():
        raise Refuse(404, "no such object", "EntryNotFound")
    return (site.root / "blobs" / sha).read_bytes()


def page(request, items):
    start, size = int(request.query.get("cursor", [0])[0]), site.page_size
    head = {}
    if start + size < len(items):
        query = urlencode({**request.query, "cursor": [start + size]}, doseq=True)
        head["Link"] = f'<{site.url}{request.route}?{query}>; rel="next"'
    return 200, items[start : start + size], head


def ranged(request, data, head=None):
    head = {"Accept-Ranges": "bytes", **(head or {})}
    m = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
    if not m:
        return 200, data, head
    first, last = int(m[1]), min(int(m[2] or len(data)), len(data) - 1)
    if first >= len(data):
        raise Refuse(416, "range starts past the end")
    return 206, data[first : last + 1], {**head, "Content-Range": f"bytes {first}-{last}/{len(data)}"}


def redirect(request, sha, head):
    """The real Hub redirects to another host. 1.x follows a same-host HEAD redirect and loses the
    headers, so HEAD is answered in place and only GET is redirected."""
    if request.command == "HEAD":
        return 200, get_blob(sha), head
    return 302, b"", {**head, "Location": f"{site.url}/_lfs/{sha}"}


def listing(paths, recursive, inside):
    """(path, is_folder) for everything under the folder prefix `inside`."""
    found = set()
    for path in paths:
        if path.startswith(inside):
            parts = path[len(inside) :].split("/")
            for n in range(1, len(parts) + 1 if recursive else 2):
                found.add((inside + "/".join(parts[:n]), n < len(parts)))
    return sorted(found)
