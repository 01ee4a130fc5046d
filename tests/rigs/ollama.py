"""A real Ollama with the tiny model."""

import os
import subprocess
from pathlib import Path

from tests.rigs.llama import post
from tests.rigs.programs import Program, free_port, require
from tests.rigs.tiny_gguf import tiny_model
from tests.rigs.user import http


class Ollama(Program):
    """Ready when made, with no model."""

    def __init__(self, folder, host="127.0.0.1"):
        self._folder = Path(folder) / "ollama"
        self._folder.mkdir(parents=True, exist_ok=True)
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self.url = f"http://{self.address}"
        self._env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self._folder),
            "OLLAMA_HOST": f"{host}:{port}",
            "OLLAMA_NO_CLOUD": "1",
        }
        super().__init__([require("ollama"), "serve"], self._folder / "log", env=self._env)
        self.wait_until_ready(lambda: http.get(f"{self.url}/api/version", timeout=30).ok)

    def load(self, name, weights=None):
        """Create `name:latest`, and have it write a few tokens."""
        recipe = self._folder / "Modelfile"
        recipe.write_text(f"FROM {weights or tiny_model()}\nPARAMETER num_thread 1\n")
        command = [require("ollama"), "create", name, "-f", recipe]
        subprocess.run(command, env=self._env, check=True, capture_output=True)
        body = {"model": name, "prompt": "a", "stream": False, "options": {"num_predict": 3, "num_ctx": 256}}
        post(f"{self.url}/api/generate", body)
