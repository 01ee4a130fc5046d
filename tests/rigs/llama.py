"""A real llama-server with the tiny model, and a client that counts tokens."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import requests

from tests.rigs.programs import Program, free_port, require
from tests.rigs.tiny_gguf import tiny_model

MODEL = "tiny.gguf"  # the name that a single server gives it


class Tokens(NamedTuple):
    prompt: int = 0
    generated: int = 0

    def __add__(self, other):
        return Tokens(self.prompt + other.prompt, self.generated + other.generated)


def post(url, body, *, key=None, **options):
    """On a connection of its own, so that threads may share it and a restart leaves nothing stale."""
    with requests.Session() as session:
        session.trust_env = False
        headers = {"Connection": "close"} | ({"Authorization": f"Bearer {key}"} if key else {})
        reply = session.post(url, json=body, headers=headers, timeout=120, **options)
    reply.raise_for_status()
    return reply


def complete(url, tokens=16, *, prompt="hello", model=MODEL, key=None):
    """POST /v1/completions at a server or a proxy, and return the counts in its reply."""
    body = {"model": model, "prompt": prompt, "max_tokens": tokens, "cache_prompt": False}
    usage = post(f"{url}/v1/completions", body, key=key).json()["usage"]
    return Tokens(usage["prompt_tokens"], usage["completion_tokens"])


def llama_command(port, *flags, model=None, models=None, metrics=True):
    """`models` is a folder, and makes it a router."""
    source = ["--models-dir", models] if models else ["-m", model or tiny_model()]
    common = ["--host", "127.0.0.1", "--port", port, "-t", "1", "-c", "16384", "-np", "2", "--offline"]
    return [require("llama-server"), *source, *common, *(["--metrics"] if metrics else []), *flags]


class Pace:
    """Makes the tiny model as slow as a large one, at no cost in CPU: start a server with `env=pace.env`."""

    def __init__(self, folder, seconds_per_step=0):
        self._file, library = Path(folder) / "pace", Path(folder) / "pace.so"
        source = Path(__file__).with_name("llama_pace.c")
        subprocess.run([require("gcc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        self.env = {"LD_PRELOAD": str(library), "PACE_FILE": str(self._file)}
        self.set(seconds_per_step)

    def set(self, seconds_per_step):
        """This also ends a long step that is under way."""
        partial = self._file.with_suffix(".partial")
        partial.write_text(str(round(seconds_per_step * 1000)))
        partial.rename(self._file)


class LlamaServer(Program):
    """Ready when made. `served` adds up what `complete` was given, across restarts."""

    def __init__(self, folder, *flags, port=None, key=None, prefix="", wait=True, env=None, **source):
        """`source` is `model`, `models` or `metrics`, as for `llama_command`."""
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}{prefix}"
        self.key = key
        self.served = Tokens()
        flags += ("--api-key", key) if key else ()
        flags += ("--api-prefix", prefix) if prefix else ()
        self._command = llama_command(self.port, *flags, **source)
        self._folder = Path(folder)
        self._env = {"PATH": os.environ["PATH"], "HOME": str(folder), **(env or {})}
        self._folder.mkdir(parents=True, exist_ok=True)
        self.start(wait=wait)

    def start(self, *, wait=True):
        """Also after `kill` or `stop`: the same port, and counters from 0."""
        super().__init__(self._command, self._folder / f"llama-{self.port}.log", env=self._env)
        if wait:
            self.wait_until_ready(lambda: self.get("/health").ok, every=0.03)

    def restart(self):
        self.kill()
        self.start()

    def get(self, path):
        with requests.Session() as session:
            session.trust_env = False
            headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
            return session.get(self.url + path, headers=headers, timeout=60)

    def complete(self, tokens=16, **options):
        counted = complete(self.url, tokens, key=self.key, **options)
        self.served += counted
        return counted
