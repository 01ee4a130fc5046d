"""Stand-ins for programs that start real llama-servers: llama-swap, and Ollama since 0.30.

Written from llama-swap at 0bdb3720 and Ollama at fb307609, neither of which installs with the other tools.
Each runs as a process of the real one's name, with its server as a child.
"""

import json
import os
import sys
from pathlib import Path

import psutil

from tests.rigs.llama import complete, llama_command
from tests.rigs.programs import Program, free_port
from tests.rigs.tiny_gguf import tiny_model
from tests.rigs.user import http

_SCRIPT = """
import json, subprocess, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
plan, children = json.load(open(sys.argv[0] + ".json")), []

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        print("asked", self.path, flush=True)
        if self.path.startswith(plan["loads"]) and not children:
            children.append(subprocess.Popen(plan["child"], stdout=subprocess.DEVNULL, stderr=-2))
        while self.path == "/unload" and children:
            children[0].kill()
            children.pop().wait()
        replies = plan["replies"].get(self.path)
        self.send_response(200 if replies else 404)
        self.end_headers()
        self.wfile.write(json.dumps(replies and replies[len(children)]).encode())

    do_POST = do_GET

HTTPServer(("127.0.0.1", plan["port"]), Handler).serve_forever()
"""


class _Launcher(Program):
    def __init__(self, folder, words, plan, env=None):
        """`plan` has the `child`, the path that `loads` it, and `replies` for without it and with it."""
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        script = Path(folder) / words[0]
        script.write_text(f"#!{sys.executable} -S\n{_SCRIPT}")
        script.chmod(0o755)
        Path(f"{script}.json").write_text(json.dumps(plan | {"port": self.port}, default=str))
        self._loads = plan["loads"]
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), **(env or {})}
        super().__init__([script, *words[1:]], f"{script}.log", env=env)
        self.wait_until_ready(lambda: http.get(self.url, timeout=30) is not None)

    @property
    def asked(self):
        return [line.removeprefix("asked ") for line in self.output.splitlines() if line.startswith("asked ")]

    @property
    def is_loaded(self):
        return bool(psutil.Process(self.pid).children())

    def complete(self, tokens):
        """Load the model if need be, and have its server write."""
        http.get(self.url + self._loads, timeout=30)
        child = f"http://127.0.0.1:{self.child_port}"
        self.wait_until(lambda: http.get(f"{child}/health", timeout=30).ok, every=0.03)
        return complete(child, tokens)

    def unload(self):
        http.get(f"{self.url}/unload", timeout=30)


class LlamaSwap(_Launcher):
    """With one model, `org/tiny`."""

    def __init__(self, folder):
        self.child_port = free_port()
        child = list(map(str, llama_command(self.child_port)))
        loaded = {
            "model": "org/tiny",
            "state": "ready",
            "cmd": " ".join(child),
            "ttl": 60,
            "proxy": f"http://localhost:{self.child_port}",
            "name": "",
            "description": "",
        }
        replies = {"/running": [{"running": []}, {"running": [loaded]}]}
        super().__init__(folder, ["llama-swap"], {"child": child, "loads": "/upstream/", "replies": replies})


class NewOllama(_Launcher):
    """With one model, `tiny:latest`. Its runner has its environment, and no `--metrics`."""

    def __init__(self, folder, env=None):
        self.child_port = free_port()
        child = list(map(str, llama_command(self.child_port, "--no-webui", metrics=False)))
        child[child.index("-m")] = "--model"
        loaded = {"name": "tiny:latest", "digest": "ab12", "size": 8000, "size_vram": 0}
        replies = {
            "/api/ps": [{"models": []}, {"models": [loaded]}],
            "/api/show": [{"modelfile": f"FROM {tiny_model()}\n"}] * 2,
        }
        plan = {"child": child, "loads": "/api/generate", "replies": replies}
        super().__init__(folder, ["ollama", "serve"], plan, env)
