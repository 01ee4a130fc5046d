"""Jobs, their prices and metrics, and read-only buckets."""

import json

from tests.rigs.hub_server.common import (
    ID,
    USER,
    Refuse,
    iso,
    listing,
    page,
    put_blob,
    redirect,
    route,
    site,
)

SAMPLE = {
    "cpu_usage_pct": 12,
    "cpu_millicores": 8000,
    "memory_used_bytes": 2 << 30,
    "memory_total_bytes": 30 << 30,
    "rx_bps": 0,
    "tx_bps": 0,
    "replica": "r0",
    "gpus": {"0a1b2c3d": {"utilization": 80, "memory_used_bytes": 4 << 30, "memory_total_bytes": 24 << 30}},
}


def all_jobs(request, namespace):
    request.need()
    file, name = site.root / "jobs.json", USER if namespace == "me" else namespace
    jobs = [
        {"owner": {"id": "0" * 24, "name": USER, "type": "user"}, "createdAt": iso(), **j}
        for j in (json.loads(file.read_text()) if file.exists() else [])
    ]
    return [j for j in jobs if j["owner"]["name"] == name]


def public(job):
    return {k: v for k, v in job.items() if not k.startswith("_")}


@route("GET", "/api/jobs/hardware")
def hardware(request):
    if (site.root / "hardware.json").exists():
        return json.loads((site.root / "hardware.json").read_text())
    return [
        {
            "name": name,
            "prettyName": name,
            "cpu": "8 vCPU",
            "ram": "30 GB",
            "unitLabel": "minute",
            "unitCostMicroUSD": micro,
            "unitCostUSD": micro / 1e6,
            "accelerator": {
                "type": "gpu",
                "model": "L4",
                "quantity": str(n),
                "vram": f"{24 * n} GB",
                "manufacturer": "Nvidia",
            }
            if n
            else None,
        }
        for name, micro, n in (("cpu-upgrade", 500, 0), ("l4x1", 13333, 1), ("l4x4", 63333, 4))
    ]


@route("GET", "/api/jobs/([^/]+)")
def list_jobs(request, namespace):
    labels, stages = [x.partition("=") for x in request.query.get("label", [])], request.query.get("stage")
    return page(
        request,
        [
            public(j)
            for j in all_jobs(request, namespace)
            if all((j.get("labels") or {}).get(k) == v for k, _, v in labels)
            and (not stages or j["status"]["stage"] in stages)
        ],
    )


@route("GET", "/api/jobs/([^/]+)/([^/]+)(/metrics)?")
def one_job(request, namespace, job_id, metrics):
    job = next((j for j in all_jobs(request, namespace) if j["id"] == job_id), None)
    if not job:
        raise Refuse(404, "no such job")
    if not metrics:
        return public(job)
    mode = job.get("_metrics", SAMPLE if job["status"]["stage"] == "RUNNING" else 406)
    if isinstance(mode, int):
        raise Refuse(mode, "no metrics for this job")
    event = (
        {"silent": "", "keepalive": ": keep-alive\n\n"}[mode]
        if isinstance(mode, str)
        else f"event: metric\ndata: {json.dumps(mode)}\n\n"
    )
    return 200, iter([event.encode()] * 120), {"Content-Type": "text/event-stream"}


def bucket(request, bucket_id):
    request.need()
    top = site.root / "buckets" / bucket_id
    if not top.is_dir():
        raise Refuse(404, "no such bucket", "RepoNotFound")
    return {p.relative_to(top).as_posix(): p for p in top.rglob("*") if p.is_file()}


def bucket_entry(files, path, folder=False):
    if folder:
        return {"type": "directory", "path": path, "uploadedAt": iso()}
    data, when = files[path].read_bytes(), iso(files[path].stat().st_mtime)
    return {
        "type": "file",
        "path": path,
        "size": len(data),
        "xetHash": put_blob(data),
        "mtime": when,
        "uploadedAt": when,
    }


@route("GET", f"/api/buckets/{ID}")
def bucket_info(request, bucket_id):
    files = bucket(request, bucket_id)
    return {
        "id": bucket_id,
        "private": True,
        "createdAt": iso(),
        "totalFiles": len(files),
        "size": sum(p.stat().st_size for p in files.values()),
    }


@route("GET", f"/api/buckets/{ID}/tree(?:/(.*))?")
def bucket_tree(request, bucket_id, prefix):
    files, prefix, deep = bucket(request, bucket_id), prefix or "", request.flag("recursive", True)
    if any(p.startswith(prefix + "/") for p in files):
        prefix += "/"
    found = listing([p for p in files if p.startswith(prefix)], deep, prefix[: prefix.rfind("/") + 1])
    return page(request, [bucket_entry(files, *f) for f in found if not (deep and f[1])])


@route("POST", f"/api/buckets/{ID}/paths-info")
def bucket_paths(request, bucket_id):
    files = bucket(request, bucket_id)
    return [bucket_entry(files, p) for p in request.json()["paths"] if p in files]


@route("GET HEAD", f"/buckets/{ID}/resolve/(.+)")
def bucket_resolve(request, bucket_id, path):
    files = bucket(request, bucket_id)
    if path not in files:
        raise Refuse(404, "no such file", "EntryNotFound")
    meta = bucket_entry(files, path)
    return redirect(
        request,
        meta["xetHash"],
        {
            "X-Xet-Hash": meta["xetHash"],
            "X-Linked-Size": meta["size"],
            "Link": f'<{site.url}/api/buckets/{bucket_id}/xet-read-token>; rel="xet-auth"',
        },
    )
