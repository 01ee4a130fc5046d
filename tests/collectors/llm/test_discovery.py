"""Finding servers among processes. Each test shows the exporter only processes of its own."""

import os
import subprocess
import sys

import pytest

from gputally.collectors import llm
from gputally.common.findings import Level
from gputally.common.values import Address
from gputally.config.llm import MAX_BACKENDS
from gputally.sources.llm import discovery, processes
from gputally.sources.llm.discovery import Discovery, LocalServer
from gputally.sources.llm.engine import Command
from gputally.sources.llm.engines import ENGINES
from gputally.sources.llm.processes import ProcessTable
from gputally.sources.llm.sockets import Listener
from gputally.sources.llm.targets import make_plan
from tests.rigs.backends import Procfs, backend
from tests.rigs.llama import Tokens, llama_command
from tests.rigs.nginx import Nginx
from tests.rigs.ollama import Ollama
from tests.rigs.programs import ROOT, Program, free_port, isolated, require, wait_until
from tests.rigs.tiny_gguf import tiny_model

LISTENER = """
import socket, sys, time
port = int(sys.argv[sys.argv.index(PORT_FLAG) + 1])
held = [socket.create_server(("127.0.0.1", port)), socket.create_server(("127.0.0.1", 0))]
print("listening", flush=True)
time.sleep(120)
"""


def hide_sockets_and_environments(monkeypatch):
    """As those of another user are."""
    monkeypatch.setattr(discovery, "socket_inodes", lambda process: None)
    read = processes.text_of
    monkeypatch.setattr(
        processes, "text_of", lambda path, *more: "" if path.endswith("/environ") else read(path, *more)
    )


@pytest.fixture
def impostor(tmp_path, stack):
    """Starts a script of the given name that listens on its port and on one more, and says nothing."""

    def start(name, *arguments, port_flag="--port", under=()):
        script = tmp_path / name
        script.write_text(f"#!{sys.executable} -S\nPORT_FLAG = {port_flag!r}\n{LISTENER}")
        script.chmod(0o755)
        command = [*under, script, *arguments]
        program = stack.enter_context(Program(command, tmp_path / f"{name}.log", cwd=tmp_path))
        program.wait_until(lambda: "listening" in program.output)
        return program

    return start


def test_with_no_configuration_servers_started_before_and_after_are_found_within_30_seconds(tmp_path):
    require("ollama"), require("llama-server"), tiny_model()
    command = isolated(sys.executable, "-m", "tests.collectors.llm.unconfigured", tmp_path, flags="-rnpf")
    env = os.environ | {"TMPDIR": str(tmp_path)}  # it passes for root, but cannot use root's port locks
    result = subprocess.run(
        command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=240, check=False
    )
    assert result.returncode == 0, result.stderr


def test_a_host_without_servers_is_passed_over_less_often_until_one_is_found(watch, llama):
    watcher = watch(discover=True)
    watcher.until(lambda _: watcher.collector.interval == 4)
    watcher.procfs.show(llama())
    watcher.until(lambda scrape: scrape.value("pool_backends_up") == 1)
    assert watcher.collector.interval == 2


def test_a_configured_server_that_is_also_discovered_counts_once_in_its_pool(watch, llama):
    named, other = llama(), llama(prefix="/api")
    aliases = [backend(f"{host}:{named.port}", pool="chat") for host in ("localhost", "127.0.0.1", "127.1")]
    watcher = watch(*aliases, discover=True)
    for server in (named, other):
        watcher.procfs.show(server)
    scrape = watcher.until(lambda scrape: scrape.value("pool_backends_up", pool="default") == 1)
    pools = {sample.labels["backend"]: sample.labels["pool"] for sample in scrape.samples("llm_up")}
    assert pools == {f"localhost:{named.port}": "chat", other.address: "default"}
    watcher.fresh()
    named.complete(10)
    named.restart()
    named.complete(20)
    watcher.fresh()
    assert watcher.tokens().generated == 20


def test_a_discovered_server_behind_a_configured_proxy_counts_once(watch, llama, stack, tmp_path):
    server = llama()
    proxy = stack.enter_context(Nginx(tmp_path / "nginx", [server.port]))
    first = watch(proxy.url, discover=True)
    first.procfs.show(server)
    first.until(lambda scrape: scrape.value("pool_backends_up") == 2)
    server.complete(100)
    first.fresh()
    assert first.tokens() == server.served
    assert [finding.text.count("the same server") for finding in first.findings] in ([0, 1], [1, 0])
    first.close()

    server.complete(20)
    second = watch(proxy.url, discover=True, store=first.store)
    second.until(lambda scrape: scrape.value("pool_backends_up") == 2)
    assert second.tokens() == server.served
    second.close()

    server.complete(3)
    fixed = watch(proxy.url, store=second.store)
    fixed.fresh()
    assert fixed.tokens() == server.served


def test_check_names_another_users_server_whose_port_is_in_its_environment(
    watch, stack, tmp_path, monkeypatch
):
    watcher = watch(discover=True)
    ollama = watcher.procfs.show(stack.enter_context(Ollama(tmp_path)))
    hide_sockets_and_environments(monkeypatch)
    [finding] = llm.check(watcher.config)
    assert (finding.level, finding.subject) == (Level.WARNING, f"ollama (pid {ollama.pid})")
    assert "llm.backends" in finding.fix
    [finding] = llm.check(watch(ollama.url, discover=True).config)
    assert finding.level is Level.OK


def test_a_server_that_was_out_of_sight_for_one_run_is_not_counted_again(watch, llama, monkeypatch):
    first = watch(discover=True)
    first.collector.collect()
    server = first.procfs.show(llama())
    server.complete(40)
    first.until(lambda _: first.tokens() == server.served)
    first.close()
    with monkeypatch.context() as unprivileged:
        unprivileged.setattr(discovery, "socket_inodes", lambda process: None)
        unprivileged.setattr(discovery, "read_listeners", lambda network: [])
        blind = watch(discover=True, store=first.store)
        blind.until(lambda _: not blind.store.cursor_keys("llm/backend"))
        blind.close()
    third = watch(discover=True, store=blind.store)
    third.fresh()
    assert third.tokens() == server.served


def test_a_routers_child_counts_once_even_when_its_port_is_configured(watch, llama, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/alpha.gguf").symlink_to(tiny_model())
    router = llama(models=tmp_path / "models")
    router.complete(model="alpha")
    arguments = router.get("/v1/models").json()["data"][0]["status"]["args"]
    watcher = watch(f"127.0.0.1:{arguments[arguments.index('--port') + 1]}", discover=True)
    watcher.procfs.show(router)
    watcher.until_state("up", backend=router.address)
    router.complete(30, model="alpha")
    assert [sample.labels["backend"] for sample in watcher.fresh().samples("llm_up")] == [router.address]
    assert watcher.tokens() == watcher.tokens(model="alpha") == Tokens(7, 30)


def test_a_server_born_while_we_were_down_counts_from_zero_and_one_that_was_only_renamed_does_not(
    watch, llama
):
    old = llama()
    old.complete(500)
    first = watch(f"localhost:{old.port}", discover=True)
    first.procfs.show(old)
    first.fresh()
    first.close()
    new = first.procfs.show(llama())
    new.complete(40)
    second = watch(discover=True, store=first.store)
    second.until(lambda scrape: scrape.value("pool_backends_up") == 2)
    assert second.tokens() == new.served


def test_a_discovered_server_that_ends_reads_down_for_a_while_and_is_then_forgotten(
    watch, llama, monkeypatch
):
    watcher = watch(discover=True)
    server = watcher.procfs.show(llama())
    watcher.until_state("up")
    server.kill()
    watcher.until_state("down", engine="llama.cpp")
    monkeypatch.setitem(llm.FORGET_SECONDS, "discovered", 0)
    watcher.until(lambda scrape: not scrape.samples("llm_up"))
    assert watcher.store.cursor_keys("llm/backend") == []
    assert [finding.text for finding in watcher.findings] == ["no LLM server is running here"]


def test_a_port_in_another_network_is_not_taken_for_ours(watch, stand_in, stack, tmp_path):
    local = stand_in({})
    foreign = stack.enter_context(Program(isolated(*llama_command(local.port)), tmp_path / "log"))
    foreign.wait_until(lambda: "server is listening" in foreign.output)
    watcher = watch(discover=True)
    watcher.procfs.show(foreign)
    scrape = watcher.until(lambda _: "another network namespace" in watcher.findings[0].text)
    assert (scrape.samples("llm_up"), local.requests) == ([], [])


def test_a_container_is_found_at_the_port_that_docker_publishes(impostor, stack, tmp_path):
    port, inside = free_port(), Address("172.17.0.2", 8080)
    command = isolated(*llama_command(inside.port, "--host", "0.0.0.0"), addresses=[inside.host])
    procfs = Procfs(tmp_path)
    container = procfs.show(stack.enter_context(Program(command, tmp_path / "log")))
    forward = [
        "-proto",
        "tcp",
        "-host-port",
        port,
        "-container-ip",
        inside.host,
        "-container-port",
        inside.port,
    ]
    procfs.show(impostor("docker-proxy", *forward, port_flag="-host-port"))
    [server] = wait_until(Discovery(procfs.path).servers)
    assert (server.root, server.sockets, server.inside) == (container.pid, (("127.0.0.1", port),), (inside,))


@pytest.mark.parametrize("may_see_its_files", [True, False])
def test_only_the_api_port_of_a_python_engine_is_taken(impostor, tmp_path, monkeypatch, may_see_its_files):
    if not may_see_its_files:
        monkeypatch.setattr(discovery, "socket_inodes", lambda process: None)
    port, procfs = free_port(), Procfs(tmp_path)
    procfs.show(impostor("vllm", "serve", "org/model", "--port", port))
    [server] = Discovery(procfs.path).servers()
    assert (server.engine, server.sockets) == ("vllm", (("127.0.0.1", port),))


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
@pytest.mark.parametrize(
    ("text", "flag", "scheme"),
    [
        ("model: org/model\nport: {port}\n", "--test-port", "http"),
        ('\ufeff"port": "{port}" # ours\r\nrouter:\r\n  port: 1\r\n', "--test-port", "http"),
        ("ssl_certfile: a.crt\nport: {port}\n", "--test-port", "https"),
        ("{{port: {port}, ssl_certfile: null}}", "--test-port", "http"),
        ("port: 1\n", "--port", "http"),
        ("port: [\n", "--port", "http"),
    ],
)
def test_a_port_may_be_in_the_engines_config_file(impostor, tmp_path, engine, text, flag, scheme):
    port, procfs = free_port(), Procfs(tmp_path)
    (tmp_path / "serve.yaml").write_text(text.format(port=port))
    path = "serve.yaml" if engine == "vllm" else tmp_path / "serve.yaml"
    procfs.show(impostor(engine, "serve", flag, port, "--config", path, port_flag=flag))
    [server] = Discovery(procfs.path).servers()
    assert (server.engine, server.sockets) == (engine, (("127.0.0.1", port),))
    assert server.command.scheme == scheme


def test_a_config_file_that_is_no_plain_file_is_not_opened(impostor, tmp_path):
    port, procfs = free_port(), Procfs(tmp_path)
    os.mkfifo(tmp_path / "serve.yaml")
    procfs.show(impostor("vllm", "serve", "--config", "serve.yaml", "--port", port))
    with open(tmp_path / "serve.yaml", "r+b", buffering=0) as pipe:
        pipe.write(b"unread")
        assert len(Discovery(procfs.path).servers()) == 1
        pipe.write(b".")
        assert pipe.read(100) == b"unread."


def test_tgi_is_rooted_at_its_launcher_whose_other_children_hold_the_gpus(impostor, tmp_path):
    launcher = tmp_path / "text-generation-launcher"
    launcher.write_text('#!/bin/sh\n"$@" &\nwait\n')
    launcher.chmod(0o755)
    procfs = Procfs(tmp_path)
    program = procfs.show(impostor("text-generation-router", "--port", free_port(), under=[launcher]))
    [server] = Discovery(procfs.path).servers()
    assert (server.engine, server.root) == ("tgi", program.pid)


def test_a_script_that_later_becomes_a_server_is_found(stack, tmp_path, monkeypatch):
    go = tmp_path / "go"
    os.mkfifo(go)
    command = ["sh", "-c", 'read line < "$0"; exec "$@"', go, *llama_command(free_port())]
    procfs = Procfs(tmp_path)
    procfs.show(stack.enter_context(Program(command, tmp_path / "log")))
    monkeypatch.setattr(processes, "MAX_SECONDS_UNSEEN", 0)
    finder = Discovery(procfs.path)
    assert [finder.servers() for _ in range(3)] == [[], [], []]
    go.write_text("\n")
    assert wait_until(finder.servers)[0].engine == "llama.cpp"


def test_thousands_of_old_processes_are_not_read_again(tmp_path, monkeypatch):
    for pid in range(1, 3001):
        (tmp_path / str(pid)).mkdir()
    read = []
    monkeypatch.setattr(processes, "text_of", lambda path, *_: read.append(path) or f"1 (bash) S{' 0' * 30}")
    monkeypatch.setattr(processes.time, "clock_gettime", lambda clock: 86400.0 + len(read) / 100)
    table = ProcessTable(tmp_path)
    table.scan()
    (tmp_path / "3001").mkdir()
    table.scan()
    assert read[3000:] == [f"{tmp_path}/3001/stat"]


def test_a_process_that_keeps_its_name_is_read_no_further(stack, tmp_path, monkeypatch):
    procfs = Procfs(tmp_path)
    procfs.show(stack.enter_context(Program(["sleep", "60"], os.devnull)))
    monkeypatch.setattr(processes, "MAX_SECONDS_UNSEEN", 0)
    read, read_stat = [], processes.read_stat
    monkeypatch.setattr(processes, "read_stat", lambda *given: read.append(given) or read_stat(*given))
    table = ProcessTable(procfs.path)
    assert (table.scan(), table.scan(), len(read)) == ([], [], 1)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("/opt/llama-server -m x.gguf", ("llama.cpp", 8080)),
        ("LLAMA_ARG_PORT=81 llama-server", ("llama.cpp", 81)),
        ("OLLAMA_HOST=http://0.0.0.0:82 /usr/local/bin/ollama serve", ("ollama", 82)),
        ("ollama serve", ("ollama", 11434)),
        ("/usr/bin/python3.12 /usr/local/bin/vllm serve org/model", ("vllm", 8000)),
        ("python3 -u -m vllm.entrypoints.openai.api_server --port=83", ("vllm", 83)),
        ("python -m vllm.entrypoints.launchers.api_server.entry", ("vllm", 8000)),
        ("python -m sglang.launch_server --model-path x", ("sglang", 30000)),
        ("python /venv/bin/sglang serve --port 1 --port 84", ("sglang", 84)),
        ("text-generation-router --hostname 0.0.0.0 --port 80", ("tgi", 80)),
        ("ollama run llama3", None),
        ("python /usr/local/bin/vllm bench serve --port 8000", None),
        ("python train.py vllm serve", None),
        ("python -m pip install vllm", None),
        ("tail -f llama-server", None),
        ("/opt/llama serve -hf a/b", ("llama.cpp", 9931)),
        ("llama server --port 81", ("llama.cpp", 81)),
        ("llama cli -m x.gguf", None),
    ],
)
def test_servers_are_told_by_their_command_lines(line, expected):
    words, environment = line.split(), {}
    if "=" in words[0]:
        environment = dict([words.pop(0).split("=")])
    found = [
        (engine.name, command.port) for engine in ENGINES if (command := engine.command(words, environment))
    ]
    assert found == ([expected] if expected else [])


@pytest.mark.usefixtures("capped")
def test_discovered_servers_are_bounded():
    servers = [
        LocalServer(str(port), "vllm", Command(port), port, (Address("127.0.0.1", port),))
        for port in range(1, 2 * MAX_BACKENDS)
    ]
    assert len(make_plan([], servers, lambda name: [], discover=True).targets) == MAX_BACKENDS


def test_a_real_server_that_runs_as_llama_serve_is_found(watch, llama, monkeypatch):
    # This build has no `llama` program, so its server runs under that name and gets the word for /proc alone.
    read = processes.text_of

    def renamed(path, *more):
        text = read(path, *more)
        return text.replace("llama-server\0", "llama\0serve\0").replace("(llama-server)", "(llama)")

    monkeypatch.setattr(processes, "text_of", renamed)
    watcher = watch(discover=True)
    watcher.until(lambda _: watcher.findings)
    server = watcher.procfs.show(llama())
    server.complete(20)
    watcher.until(lambda _: watcher.tokens(backend=server.address) == server.served)


@pytest.mark.parametrize("words", [["llama", "serve"], ["llama-server"]])
@pytest.mark.parametrize("port", [8080, 9931])
def test_another_users_llama_cpp_is_looked_for_on_its_old_default_port_and_its_new(
    impostor, tmp_path, monkeypatch, words, port
):
    hide_sockets_and_environments(monkeypatch)
    procfs, listener = Procfs(tmp_path), Listener(Address("127.0.0.1", port), os.getuid(), 1)
    procfs.show(impostor(*words, "--test-port", free_port(), port_flag="--test-port"))
    monkeypatch.setattr(discovery, "read_listeners", lambda network: [listener])
    [server] = Discovery(procfs.path).servers()
    assert (server.engine, server.sockets) == ("llama.cpp", (listener.address,))
