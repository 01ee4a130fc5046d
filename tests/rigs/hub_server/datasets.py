"""Dataset repos, with the branch `main` alone, and LFS."""

import base64
import hashlib
import json
import re
import time
from urllib.parse import parse_qs

from tests.rigs.hub_server.common import (
    ID,
    USER,
    Refuse,
    get_blob,
    iso,
    listing,
    page,
    put_blob,
    ranged,
    redirect,
    route,
    site,
    write,
)

LFS_SUFFIXES = (".gz", ".zst", ".zip", ".xz", ".bz2", ".parquet", ".arrow", ".bin")
LICENCES = ("apache-2.0", "mit", "bsd-3-clause", "cc0-1.0", "cc-by-4.0", "odbl", "unknown", "other")
TEXT_LIMIT = 10 * 1024 * 1024


def git_oid(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def clean(path):
    if any(part in ("", ".", "..") for part in path.split("/")):
        raise Refuse(400, "bad path")
    return path


def wants_lfs(path, size, sample):
    return size > 0 and (path.endswith(LFS_SUFFIXES) or size > TEXT_LIMIT or b"\0" in sample)


def load(request, repo_id, writing=False):
    if writing:
        request.need(writing=True)
    file = site.root / "state" / f"{repo_id}.json"
    repo = json.loads(file.read_text()) if file.exists() else None
    if repo is None or (repo["private"] and not request.token):
        raise Refuse(404 if request.token else 401, "no such repository", "RepoNotFound")
    return repo


def at(repo, revision):
    for commit in reversed(repo["commits"]):
        if revision == "main" or commit["id"] == revision:
            return commit
    raise Refuse(404, "no such revision", "RevisionNotFound")


def record(repo, title, files):
    old = repo["commits"][-1]["files"] if repo["commits"] else {}
    oid = hashlib.sha1(repr((time.time_ns(), title, files)).encode()).hexdigest()
    repo["commits"].append({"id": oid, "title": title, "date": iso(), "files": files})
    for path in old.keys() - files.keys():
        (site.root / "datasets" / repo["id"] / path).unlink(missing_ok=True)
    for path, meta in files.items():
        if old.get(path) != meta:
            write(site.root / "datasets" / repo["id"] / path, get_blob(meta["sha256"]))
    # Last, so that a test that sees the commit finds its files.
    write(site.root / "state" / f"{repo['id']}.json", json.dumps(repo).encode())
    return oid


def stored(data, lfs):
    sha = put_blob(data)
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha}\nsize {len(data)}\n".encode()
    return {
        "sha256": sha,
        "size": len(data),
        "oid": git_oid(pointer if lfs else data),
        "lfs": lfs and len(pointer),
    }


def entry(files, path, folder):
    if folder:
        return {"type": "directory", "path": path, "size": 0, "oid": git_oid(path.encode())}
    meta = files[path]
    out = {"type": "file", "path": path, "size": meta["size"], "oid": meta["oid"]}
    if meta["lfs"]:
        out["lfs"] = {"oid": meta["sha256"], "size": meta["size"], "pointerSize": meta["lfs"]}
    return out


@route("GET", "/api/whoami-v2")
def whoami(request):
    request.need()
    return {
        "type": "user",
        "id": "0" * 24,
        "name": USER,
        "orgs": [],
        "auth": {"type": "access_token", "accessToken": {"displayName": "mock", "role": request.token[3:]}},
    }


@route("POST", "/api/repos/create")
def create_repo(request):
    request.need(writing=True)
    ask = request.json()
    repo_id = f"{ask.get('organization') or USER}/{ask['name']}"
    if ask.get("type") != "dataset" or not re.fullmatch(ID, repo_id):
        raise Refuse(400, "the mock makes dataset repos only")
    url = f"{site.url}/datasets/{repo_id}"
    if (site.root / "state" / f"{repo_id}.json").exists():
        raise Refuse(409, "repository exists", url=url)
    repo = {
        "id": repo_id,
        "private": ask.get("visibility") == "private" or bool(ask.get("private")),
        "commits": [],
    }
    rules = "".join(f"*{s} filter=lfs diff=lfs merge=lfs -text\n" for s in LFS_SUFFIXES)
    record(repo, "initial commit", {".gitattributes": stored(rules.encode(), False)})
    return {"url": url, "name": repo_id}


@route("POST", "/api/validate-yaml")
def validate_yaml(request):
    """The one rule that is mocked: a licence must be on the Hub's list."""
    licence = re.search(r"^license: *([^\s#]+)", request.json()["content"], re.MULTILINE)
    if licence and licence[1] not in LICENCES:
        error = {"message": f'"license" must be one of [{", ".join(LICENCES)}]'}
        return 400, {"errors": [error], "warnings": []}, {}
    return {"errors": [], "warnings": []}


@route("GET", f"/api/datasets/{ID}(?:/revision/([^/]+))?")
def repo_info(request, repo_id, revision):
    repo = load(request, repo_id)
    tip = at(repo, revision or "main")
    return {
        "id": repo_id,
        "author": repo_id.split("/")[0],
        "sha": tip["id"],
        "private": repo["private"],
        "tags": [],
        "lastModified": tip["date"],
        "siblings": [{"rfilename": p} for p in sorted(tip["files"])],
    }


@route("GET", f"/api/datasets/{ID}/auth-check(/write)?")
def auth_check(request, repo_id, writing):
    load(request, repo_id, bool(writing))
    return {}


@route("POST", f"/api/datasets/{ID}/preupload/([^/]+)")
def preupload(request, repo_id, revision):
    files, out = at(load(request, repo_id, True), revision)["files"], []
    for f in request.json()["files"]:
        lfs = wants_lfs(f["path"], f["size"], base64.b64decode(f["sample"]))
        out.append({"path": f["path"], "uploadMode": "lfs" if lfs else "regular", "shouldIgnore": False})
        if old := files.get(f["path"]):
            out[-1]["oid"] = old["sha256"] if old["lfs"] else old["oid"]
    return {"files": out}


@route("POST", f"/datasets/{ID}\\.git/info/lfs/objects/batch")
def lfs_batch(request, repo_id):
    load(request, repo_id, True)
    objects = request.json()["objects"]
    for item in objects:
        if not (site.root / "blobs" / clean(item["oid"])).exists():
            item["actions"] = {
                "upload": {"href": f"{site.url}/_lfs/{item['oid']}"},
                "verify": {"href": f"{site.url}/_lfs/verify"},
            }
    return {"transfer": "basic", "objects": objects}


@route("POST", "/_lfs/verify")
def lfs_verify(request):
    get_blob(request.json()["oid"])
    return {}


@route("PUT GET HEAD", "/_lfs/([0-9a-f]{64})")
def lfs_object(request, sha):
    if request.command != "PUT":
        return ranged(request, get_blob(sha))
    if put_blob(request.body) != sha:
        raise Refuse(400, "content does not match its oid")
    return {}


@route("POST", f"/api/datasets/{ID}/commit/(main)")
def commit(request, repo_id, revision):
    repo = load(request, repo_id, True)
    tip = at(repo, revision)
    steps = [(line["key"], line["value"]) for line in map(json.loads, request.body.splitlines())]
    header, files = steps[0][1], dict(tip["files"])
    if not tip["id"].startswith(header.get("parentCommit") or ""):
        raise Refuse(412, "the branch has moved past parentCommit")
    for kind, step in steps[1:]:
        path = clean(step["path"].rstrip("/"))
        if kind == "file":
            data = (
                base64.b64decode(step["content"])
                if step.get("encoding") == "base64"
                else step["content"].encode()
            )
            if len(data) > TEXT_LIMIT or b"\0" in data[:512]:
                raise Refuse(400, "large or binary content must go through LFS")
            files[path] = stored(data, False)
        elif kind == "lfsFile":
            files[path] = stored(get_blob(step["oid"]), True)
        else:
            gone = [p for p in files if p == path or (kind != "deletedFile" and p.startswith(path + "/"))]
            if not gone:
                raise Refuse(404, "nothing to delete at that path", "EntryNotFound")
            files = {p: m for p, m in files.items() if p not in gone}
    oid = record(repo, header["summary"], files)
    return {"success": True, "commitOid": oid, "commitUrl": f"{site.url}/datasets/{repo_id}/commit/{oid}"}


@route("GET", f"/api/datasets/{ID}/tree/([^/]+)(?:/(.*))?")
def tree(request, repo_id, revision, folder):
    files = at(load(request, repo_id), revision)["files"]
    found = listing(files, request.flag("recursive"), folder.rstrip("/") + "/" if folder else "")
    if folder and not found:
        raise Refuse(404, "no such folder", "EntryNotFound")
    return page(request, [entry(files, *f) for f in found])


@route("POST", f"/api/datasets/{ID}/paths-info/([^/]+)")
def paths_info(request, repo_id, revision):
    files = at(load(request, repo_id), revision)["files"]
    ask = (
        request.json()
        if "json" in request.headers.get("Content-Type", "")
        else parse_qs(request.body.decode())
    )
    return [entry(files, *f) for f in listing(files, True, "") if f[0] in ask.get("paths", [])]


@route("GET HEAD", f"/datasets/{ID}/resolve/([^/]+)/(.+)")
def resolve(request, repo_id, revision, path):
    tip = at(load(request, repo_id), revision)
    head, meta = {"X-Repo-Commit": tip["id"]}, tip["files"].get(path)
    if not meta:
        raise Refuse(404, "no such file", "EntryNotFound", head)
    if meta["lfs"]:
        return redirect(
            request,
            meta["sha256"],
            {**head, "X-Linked-Etag": f'"{meta["sha256"]}"', "X-Linked-Size": meta["size"]},
        )
    return ranged(request, get_blob(meta["sha256"]), {**head, "ETag": f'"{meta["oid"]}"'})
