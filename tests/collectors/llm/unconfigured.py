"""Run by test_discovery.py as the first process of a machine of its own: pid and network namespaces."""

import sys
from contextlib import ExitStack
from pathlib import Path

from tests.rigs.llama import LlamaServer
from tests.rigs.ollama import Ollama
from tests.rigs.scrapes import increase
from tests.rigs.user import User


def main(folder):
    with ExitStack() as stack:
        user = stack.enter_context(User(folder / "home"))
        user.config_file.unlink()

        def start(name, host):
            llama = stack.enter_context(LlamaServer(folder / name))
            llama.complete(50)
            return llama, stack.enter_context(Ollama(folder / name, host))

        before = start("before", "127.0.0.1")
        before[1].load("tiny")
        exporter = user.serve()
        exporter.scrape_until(lambda scrape: scrape.value("pool_backends_up") == 2, timeout=30)
        after = start("after", "0.0.0.0")  # for which Ollama listens on `::`
        scrape = exporter.scrape_until(lambda scrape: scrape.value("pool_backends_up") == 4, timeout=30)

        engines = {sample.labels["backend"]: sample.labels["engine"] for sample in scrape.samples("llm_up")}
        pairs = [zip(servers, ("llama.cpp", "ollama"), strict=True) for servers in (before, after)]
        assert engines == {server.address: engine for pair in pairs for server, engine in pair}, engines
        assert (
            scrape.value("llm_model_memory_bytes", backend=before[1].address, model="tiny:latest") > 400_000
        )
        before[0].complete(7)
        exporter.scrape_until(lambda _: increase(user.scrapes, "pool_generated_tokens_total") == 50 + 7)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
