"""A run as the launcher and its workers leave it, in the mock Hub's folder."""

import datetime
import json
import shutil
import time

RUN = "20260310-120000-a1b2c3"
L4 = 0.013333  # the mock's price of l4x1, in dollars a minute
CPU = 0.0005
SECRET = "s3cret-value"


def iso(moment):
    return f"{datetime.datetime.fromtimestamp(moment, datetime.UTC):%Y-%m-%dT%H:%M:%S}.000Z"


def gpus(*percentages):
    return {"gpus": {f"g{index}": {"utilization": value} for index, value in enumerate(percentages)}}


class Fleet:
    """Times are given in minutes ago. The jobs belong to the organisation acme, not to the token's user."""

    def __init__(self, hub):
        self.hub, self.now, self.jobs = hub, time.time(), []
        self.runs = hub.folder / "buckets/acme/embedding-runs/runs"
        shutil.rmtree(self.runs, ignore_errors=True)
        self.runs.mkdir(parents=True)
        (hub.folder / "hardware.json").unlink(missing_ok=True)
        self._save_jobs()

    def launch(self, shards, *, run=RUN, ago=60, **fields):
        manifest = {"run_id": run, "num_shards": shards, "rows_total": shards * 1000, "flavor": "l4x1"}
        manifest |= {"timeout": "1h", "model": "bge-small", "started_at": self.now - ago * 60, "job_ids": []}
        self.write(f"{run}/run.json", json.dumps(manifest | fields))

    def job(self, name, rank, stage, minutes, *, ago=None, run=RUN, flavor="l4x1", metrics=None):
        start = self.now - (minutes if ago is None else ago) * 60
        role = {"role": "consolidate"} if rank is None else {"rank": str(rank)}
        job = {
            "id": name,
            "owner": {"id": "1" * 24, "name": "acme", "type": "org"},
            "status": {"stage": stage, "message": SECRET},
            "labels": {"embedding-fleet-run": run, **role},
            "flavor": flavor,
            "createdAt": iso(start),
            "environment": {"PASSWORD": SECRET},
            "secrets": {"HF_TOKEN": SECRET},
        }
        if stage != "SCHEDULING":
            job |= {"startedAt": iso(start), "durations": {"runningSecs": minutes * 60}}
        self.jobs.insert(0, job | ({} if metrics is None else {"_metrics": metrics}))
        self._save_jobs()

    def beat(self, rank, job, state, rows, *, rate=2.0, ago=0, run=RUN):
        beat = {"run_id": run, "rank": rank, "job_id": job, "state": state, "rows_done": rows}
        beat |= {"rows_total": 1000, "rows_per_sec": rate, "tokens_done_est": rows * 50}
        beat |= {"started_at": self.now - ago * 60 - rows / rate, "updated_at": self.now - ago * 60}
        self.write(f"{run}/status/{rank:05}.json", json.dumps(beat))

    def prices(self, **flavors):
        """`flavor=(dollars, unit)`."""
        machine = {"prettyName": "", "cpu": "", "ram": ""}
        listed = [
            machine
            | {"name": name, "unitCostUSD": usd, "unitCostMicroUSD": round(usd * 1e6), "unitLabel": unit}
            for name, (usd, unit) in flavors.items()
        ]
        (self.hub.folder / "hardware.json").write_text(json.dumps(listed))

    def mixed(self):
        """A finished, a retried, a stale and an unstarted worker, and a consolidator."""
        self.launch(4)
        self.job("done-0", 0, "COMPLETED", 20, ago=60)
        self.beat(0, "done-0", "done", 1000, ago=40)
        self.job("first-1", 1, "ERROR", 10, ago=60)
        self.job("second-1", 1, "RUNNING", 5, metrics=gpus(90))
        self.beat(1, "second-1", "running", 400)
        self.job("stuck-2", 2, "RUNNING", 55, metrics=gpus(0))
        self.beat(2, "stuck-2", "running", 100, ago=50)
        self.job("waiting-3", 3, "SCHEDULING", 0, ago=60)
        self.job("closer", None, "RUNNING", 4, flavor="cpu-upgrade")

    def write(self, path, text):
        (self.runs / path).parent.mkdir(parents=True, exist_ok=True)
        (self.runs / path).write_text(text)

    def _save_jobs(self):
        (self.hub.folder / "jobs.json").write_text(json.dumps(self.jobs))
