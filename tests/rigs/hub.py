"""A mock Hugging Face Hub that the real client talks to, and that fails on request."""

import contextlib
import json
import os
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from gputally.hub.session import Session
from tests.rigs.programs import ROOT, Program, free_port
from tests.rigs.user import http


def files_under(folder):
    """`{path: bytes}`, without hidden files: to compare an archive with `Hub.files`."""
    paths = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return {str(path): (folder / path).read_bytes() for path in paths if not path.name.startswith(".")}


class Hub(Program):
    """Repos are named `OWNER/NAME`. Tests that share a Hub call `reset` and use a repo each."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [sys.executable, "-m", "tests.rigs.hub_server", port, self.folder]
        super().__init__(command, self.folder / "hub.log", cwd=ROOT)
        self.wait_until_ready(lambda: self.requests() == [])

    def env(self, token="hf_write", *, xet=False):
        """For the client. `hf_read` cannot write, and any other token gets 401."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_TOKEN": token,
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "0" if xet else "1",
        }

    def fail(self, match, kind, *, times=1, skip=0, seconds=1):
        """Fail requests whose `METHOD /path` matches, after `skip` of them; `times=-1` is always.

        `kind` is a status (429 asks to wait `seconds`), "ratelimit" (429 with the RateLimit header), "hang"
        (wait, then serve), "drop" (close unanswered), or "drop_after" and "500_after" (do the work first).
        """
        self._post(
            "/_mock/faults",
            [{"match": match, "kind": kind, "times": times, "skip": skip, "seconds": seconds}],
        )

    def heal(self):
        self._post("/_mock/faults", [])

    def page_size(self, size):
        self._post("/_mock/config", {"page_size": size})

    def reset(self):
        self.heal()
        self.page_size(1000)
        self.requests()

    def requests(self):
        """Those answered since the last call: `method`, `path`, `status`, `fault`, `bytes`, `auth`."""
        return http.get(f"{self.url}/_mock/log", timeout=30).json()

    def create(self, repo, *, private=True):
        owner, name = repo.split("/")
        self._post(
            "/api/repos/create", {"type": "dataset", "organization": owner, "name": name, "private": private}
        )

    def put(self, repo, files):
        """Commit `{path: text}` as another writer would."""
        lines = [{"key": "header", "value": {"summary": "another writer"}}]
        lines += [{"key": "file", "value": {"path": path, "content": text}} for path, text in files.items()]
        self._post(f"/api/datasets/{repo}/commit/main", data="\n".join(map(json.dumps, lines)).encode())

    def files(self, repo):
        """`{path: bytes}` at the head, without .gitattributes."""
        return files_under(self.folder / "datasets" / repo)

    def commits(self, repo):
        """`(title, changed paths)` of each commit since the repo was made, oldest first."""
        history = self._state(repo)["commits"] if self.exists(repo) else []
        return [
            (
                new["title"],
                sorted(path for path, file in new["files"].items() if old["files"].get(path) != file),
            )
            for old, new in pairwise(history)
        ]

    def exists(self, repo):
        return (self.folder / "state" / f"{repo}.json").exists()

    def is_private(self, repo):
        return self._state(repo)["private"]

    def _state(self, repo):
        return json.loads((self.folder / "state" / f"{repo}.json").read_text())

    def _post(self, path, body=None, **options):
        headers = {"Authorization": "Bearer hf_write"}
        http.post(self.url + path, json=body, headers=headers, timeout=30, **options).raise_for_status()


@contextlib.contextmanager
def one_worker(hub, *, xet=False):
    """Point this process's sessions at `hub`, whatever it inherited, and cut their pauses short.

    They hand one worker on to each other, since importing the client is most of a small push's cost.
    A worker that is stopped in the middle of a call is killed as usual.
    """
    idle = []
    start = Session._pipes

    def resume(session):
        session._worker = session._worker or (idle.pop() if idle else None)
        return start(session)

    def hand_on(session, *exception):
        if session._worker:
            idle.append(session._worker)
            session._worker = None

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
            patch.delenv(name)
        for name, value in (hub.env(xet=xet) | {"HF_HOME": str(hub.folder / "client")}).items():
            patch.setenv(name, value)
        patch.setattr("gputally.hub.session.FIRST_PAUSE", 0.002)
        patch.setattr(Session, "_pipes", resume)
        patch.setattr(Session, "__exit__", hand_on)
        try:
            yield
        finally:
            for worker in idle:
                with worker:
                    worker.kill()
