"""The deployment files, checked as far as they can be with no container engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gputally import __version__
from gputally.rule_files import prometheus_rule, rule_files
from tests.rigs import nvml
from tests.rigs.llama import complete
from tests.rigs.programs import ROOT, Program, free_port, require, wait_until
from tests.rigs.prometheus import instant
from tests.rigs.tiny_gguf import tiny_model
from tests.rigs.user import http

KUBERNETES = ROOT / "deploy/kubernetes"
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
OF_THE_HOST = {"/etc/passwd", "/var/lib/docker/containers"}


def compose(*profiles, password="chosen"):
    command = [require("docker-compose"), "--env-file", "/dev/null", "-f", ROOT / "docker-compose.yml"]
    command += [f"--profile={name}" for name in profiles]
    variables = {"HOME": "/nonexistent", "MODEL": str(tiny_model()), "GRAFANA_PASSWORD": password}
    return subprocess.run(
        [*command, "config", "--format", "json"], env=variables, capture_output=True, text=True, check=False
    )


@pytest.fixture(scope="module")
def services():
    return json.loads(compose("*").stdout)["services"]


@pytest.mark.parametrize(
    ("profiles", "added"),
    [((), set()), (["llama"], {"llama", "nginx"}), (["demo"], {"demo", "demo-grafana"})],
)
def test_compose_accepts_every_profile(profiles, added):
    result = compose(*profiles)
    assert (result.returncode, result.stderr) == (0, "")
    assert set(json.loads(result.stdout)["services"]) == {
        "exporter",
        "prometheus",
        "grafana",
        "export",
        *added,
    }


def test_the_demo_needs_no_password():
    result = compose("demo", password="")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("password", ["", "chosen"])
def test_grafana_has_no_default_password(password):
    grafana = json.loads(compose(password=password).stdout)["services"]["grafana"]
    # Compose prints a literal dollar sign doubled.
    command = [word.replace("$$", "$").replace("/run.sh", "echo started") for word in grafana["entrypoint"]]

    variables = grafana["environment"] | {"PATH": os.defpath}
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

    assert result.stdout == ("started\n" if password else "")
    assert ("choose a password" in result.stderr) == (not password)


def test_services_are_pinned_checked_and_on_loopback_and_their_mounts_exist(services):
    for name, service in services.items():
        assert re.search(r":[\w.-]*\d[\w.-]*$", service["image"]), name
        assert service["healthcheck"]["test"], name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", [])), name
        if service.get("network_mode") == "host":
            assert not re.search(r'0\.0\.0\.0|":\d', json.dumps(service)), name
        for volume in service["volumes"]:
            assert volume["source"], name
            if volume["type"] == "bind":
                assert volume["source"] in OF_THE_HOST or Path(volume["source"]).exists(), volume
                assert volume["read_only"], volume
        if build := service.get("build"):
            assert service["image"].endswith(f":{__version__}")
            assert f" AS {build['target']}\n" in Path(build["context"], build["dockerfile"]).read_text()
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert (ROOT / home.removeprefix("/etc/")).exists()
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["65532:65532"]


class Outside:
    """Runs containers' command lines here, with paths moved under a folder and ports to free ones."""

    def __init__(self, user):
        self.user, self.root = user, user.home / "root"
        self.ports = {port: free_port() for port in ("10476", "9090", "8080", "7861")}
        (self.root / "tmp").mkdir(parents=True)

    def moved(self, text):
        folders = r"(?<![\w./])/(etc|var|tmp|host|models|prometheus)\b"
        text = re.sub(folders, lambda found: f"{self.root}{found[0]}", text)
        text = re.sub(r"^:", "127.0.0.1:", text)
        return re.sub(rf"\b({'|'.join(self.ports)})\b", lambda found: str(self.ports[found[0]]), text)

    def mount(self, source, target):
        source, target = Path(source), Path(self.moved(target))
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix in (".yml", ".conf"):
            target.write_text(self.moved(source.read_text()))
        elif source.is_absolute() and str(source) not in OF_THE_HOST:
            target.symlink_to(source)
        elif source.is_absolute() and source.is_file():
            shutil.copy(source, target)
        else:
            target.mkdir(exist_ok=True)

    def environment(self, own):
        image = dict(re.findall(r"(GPUTALLY_\w+)=(\S+)", DOCKERFILE))
        isolation = {"GPUTALLY_LLM_DISCOVER": "false", "GPUTALLY_PROMETHEUS_URL": "127.0.0.1:9090"}
        variables = image | isolation | {"GPUTALLY_CONFIG": "/etc/gputally/config.yml"} | own
        return self.user.env | {name: self.moved(value) for name, value in variables.items()}

    def start(self, name, service, *program, **variables):
        for volume in service["volumes"]:
            self.mount(volume["source"], volume["target"])
        command = [*(service.get("entrypoint") or program), *map(self.moved, service["command"])]
        environment = self.environment(service.get("environment", {})) | variables
        return self.user.enter_context(
            Program(command, self.root / f"{name}.log", env=environment, cwd=self.root)
        )

    def healthy(self, program, service):
        _, *check = map(self.moved, service["healthcheck"]["test"])
        if check[0] in ("wget", "curl"):  # those of the image
            return program.wait_until(lambda: http.get(check[-1], timeout=30).ok, timeout=120)
        options = {"env": self.user.env, "capture_output": True}
        return program.wait_until(
            lambda: subprocess.run(check, check=False, **options).returncode == 0, timeout=180, every=1
        )


def test_the_compose_command_lines_run_together(user, services):
    outside = Outside(user)
    started = {
        "llama": outside.start("llama", services["llama"], require("llama-server"), "-t", "1", "-c", "512")
    }

    # nginx's image has folders for these, and this machine may not.
    outside.mount(ROOT / "deploy/compose/nginx.conf", "/etc/nginx/nginx.conf")
    outside.mount("proxy-logs", "/var/log/proxy")
    conf = outside.root / "etc/nginx/nginx.conf"
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {outside.root}/tmp;" for kind in kinds)
    conf.write_text(f"pid {outside.root}/pid;\n" + conf.read_text().replace("http {", "http {" + paths))
    nginx = services["nginx"] | {"volumes": [], "command": services["nginx"]["command"][1:]}
    started["nginx"] = outside.start("nginx", nginx, require("nginx"), "-e", "stderr")

    backend = {"GPUTALLY_LLM_BACKENDS": outside.moved("127.0.0.1:7861"), **nvml.simulated(gpus=2)}
    started["exporter"] = outside.start("exporter", services["exporter"], *user.command, **backend)
    started["prometheus"] = outside.start("prometheus", services["prometheus"], require("prometheus"))
    for name, program in started.items():
        outside.healthy(program, services[name])
    outside.healthy(outside.start("export", services["export"]), services["export"])

    complete(outside.moved("http://127.0.0.1:8080"), 9)
    prometheus = outside.moved("http://127.0.0.1:9090")
    wait_until(
        lambda: [value for _, value in instant(prometheus, "gputally_http_requests_total")] == [1], every=1
    )
    assert len(instant(prometheus, "gputally_gpu_up == 1")) == 2
    assert instant(prometheus, "gputally_log_unparsed_lines_total > 0") == []
    assert http.get(f"{prometheus}/api/v1/rules", timeout=30).json()["data"]["groups"]
    promtool = [require("promtool"), "check", "config", outside.root / "etc/prometheus/prometheus.yml"]
    assert "rule files found" in subprocess.check_output(promtool, text=True)

    job = pod_of("CronJob")["containers"][0]
    outside.mount(KUBERNETES / "config.yml", "/etc/gputally/config.yml")
    assert user.run(*job["args"], env=outside.environment({})).returncode == 0


def test_the_demo_command_line_runs(user, services):
    require("prometheus")
    outside = Outside(user)
    outside.mount(KUBERNETES / "config.yml", "/etc/gputally/config.yml")
    outside.healthy(outside.start("demo", services["demo"], *user.command), services["demo"])


def resources():
    names = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())["resources"]
    return {
        each["kind"]: each for name in names for each in yaml.safe_load_all((KUBERNETES / name).read_text())
    }


def pod_of(kind):
    spec = resources()[kind]["spec"]
    return (spec["jobTemplate"]["spec"] if kind == "CronJob" else spec)["template"]["spec"]


def test_the_kubernetes_resources_fit_together_and_the_daemon_runs(user):
    found = resources()
    labels = found["DaemonSet"]["spec"]["template"]["metadata"]["labels"]
    assert (
        found["Service"]["spec"]["selector"]
        == labels
        == found["DaemonSet"]["spec"]["selector"]["matchLabels"]
    )
    assert (
        found["ServiceMonitor"]["spec"]["selector"]["matchLabels"] == found["Service"]["metadata"]["labels"]
    )
    assert (
        found["ServiceMonitor"]["spec"]["endpoints"][0]["port"]
        == found["Service"]["spec"]["ports"][0]["name"]
    )
    for pod in map(pod_of, ("DaemonSet", "CronJob")):
        (container,) = pod["containers"]
        assert container["image"] == f"gputally:{__version__}"
        assert [mount["name"] for mount in container["volumeMounts"]] == [
            each["name"] for each in pod["volumes"]
        ]
    assert pod_of("DaemonSet")["nodeSelector"] == {"nvidia.com/gpu.deploy.client": "true"}
    written = (KUBERNETES / "prometheusrule.yaml").read_text()
    assert written == prometheus_rule(rule_files("gputally")), "run .venv/bin/python scripts/write_rules.py"

    outside, (daemon,) = Outside(user), pod_of("DaemonSet")["containers"]
    outside.mount(KUBERNETES / "config.yml", "/etc/gputally/config.yml")
    program = outside.start("daemon", {"volumes": [], "command": daemon["args"]}, *user.command)
    url = outside.moved(f"http://127.0.0.1:{daemon['ports'][0]['containerPort']}/metrics")
    assert "gputally_build_info" in program.wait_until(lambda: http.get(url, timeout=30).text)
    assert json.loads(re.findall(r"^CMD (.*)", DOCKERFILE, re.MULTILINE)[-1]) == daemon["args"]


def test_systemd_accepts_the_units(tmp_path):
    units = sorted((ROOT / "deploy/systemd").glob("*.*"))
    assert [unit.name for unit in units] == [
        "gputally-export.service",
        "gputally-export.timer",
        "gputally-up.service",
        "gputally.service",
    ]
    for unit in units:
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/gputally", sys.prefix))
    verify = [require("systemd-analyze"), "verify", "--man=no", "--recursive-errors=no", *tmp_path.iterdir()]
    result = subprocess.run(verify, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")


def test_systemd_accepts_the_unit_for_a_user_without_root(tmp_path):
    (tmp_path / ".local").mkdir()
    (tmp_path / ".local/bin").symlink_to(f"{sys.prefix}/bin")
    unit = ROOT / "deploy/systemd/user/gputally-up.service"
    verify = [require("systemd-analyze"), "--user", "verify", "--man=no", "--recursive-errors=no", unit]
    environment = os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    result = subprocess.run(verify, capture_output=True, text=True, check=False, env=environment)
    assert (result.returncode, result.stderr) == (0, "")
