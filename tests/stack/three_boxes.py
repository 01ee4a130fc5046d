"""Run by test_several_boxes.py in a network of its own, with a further one for each other box."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import bcrypt
import pytest
import trustme

from tests.rigs import nvml
from tests.rigs.clock import ShiftedClock, zone_where_it_is_noon
from tests.rigs.inboxes import Webhook
from tests.rigs.programs import ROOT, Program, free_port, require, wait_until
from tests.rigs.prometheus import instant
from tests.rigs.user import User, http

PASSWORD = "only-for-gpu3"


class OtherBox:
    """`serve` at 10.76.NUMBER.2, with NUMBER cards. One is held, at 50%."""

    def __init__(self, stack, folder, number):
        self.address, self._number = f"10.76.{number}.2", number
        self.user = stack.enter_context(User(folder / f"box{number}"))
        self._job = stack.enter_context(Program(["unshare", "--net", "sleep", "600"], os.devnull))
        wait_until(lambda: os.readlink(f"/proc/{self._job.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
        inside = ["nsenter", f"--net=/proc/{self._job.pid}/ns/net"]
        for where, step in (
            ([], f"link add to{number} type veth peer name eth0 netns {self._job.pid}"),
            ([], f"address add 10.76.{number}.1/24 dev to{number}"),
            ([], f"link set to{number} up"),
            (inside, f"address add {self.address}/24 dev eth0"),
            (inside, "link set eth0 up"),
        ):
            subprocess.run([*where, "ip", *step.split()], check=True)
        self.user.command = [*inside, *self.user.command]

    def start(self, *arguments):
        driver = nvml.simulated(
            box=self._number, gpus=self._number, util="50,0,0", procs=f"0:{self._job.pid}:1024"
        )
        self.exporter = self.user.serve("--web.listen-address", ":10476", *arguments, env=driver, wait=False)

    def protect(self):
        """Returns the settings that reach it."""
        home, authority = self.user.home, trustme.CA()
        authority.cert_pem.write_to_path(home / "ca.crt")
        authority.issue_cert(self.address).private_key_and_cert_chain_pem.write_to_path(home / "tls.pem")
        (home / "password").write_text(f"{PASSWORD}\n")
        (home / "web.yml").write_text(
            "tls_server_config: {cert_file: tls.pem, key_file: tls.pem}\n"
            f"basic_auth_users: {{up: {bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()}}}\n"
        )
        url = f"https://{self.address}:10476"
        return {"url": url, "ca_file": home / "ca.crt", "username": "up", "password_file": home / "password"}


def impatient_rules(user):
    """The bundle's rules, as an operator would edit them: a box may be down for seconds, not minutes."""
    user.succeeds("bundle", "--source", "gputally", "bundle")
    file = user.home / "bundle/rules/alerts-usage.yml"
    wait = re.compile(r"(GputallyExporterDown\n.*?for: )10m", re.DOTALL)
    file.write_text(wait.sub(r"\g<1>2s", file.read_text()))
    return file.parent


def start_alertmanager(stack, folder):
    (folder / "alertmanager.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
    address = f"127.0.0.1:{free_port()}"
    command = [
        require("prometheus-alertmanager"),
        f"--config.file={folder / 'alertmanager.yml'}",
        f"--storage.path={folder / 'alertmanager'}",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    if (unpacked := ROOT / ".tools/prometheus-alertmanager/usr/share").is_dir():
        # Debian's build reads its templates from a fixed place, so it gets a view of its own.
        mount = 'mount --bind "$0" /usr/share && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", mount, unpacked, *command]
    program = stack.enter_context(Program(command, folder / "alertmanager.log"))
    program.wait_until(lambda: http.get(f"http://{address}/-/ready", timeout=10).ok)
    return f"http://{address}"


def main(stack, folder):
    *boxes, last = [OtherBox(stack, folder, number) for number in (1, 2, 3)]
    protected = last.protect()
    for box in boxes:
        box.start()
    last.start("--web.config.file", "web.yml")
    user, webhook = stack.enter_context(User(folder / "up")), stack.enter_context(Webhook())
    alertmanager, clock = start_alertmanager(stack, folder), ShiftedClock(folder)
    # The same list may stand on every box, so it names this one too.
    targets = [f"localhost:{user.port}", boxes[0].address, f"{boxes[1].address}:10476", protected]
    user.configure(
        up={"targets": targets, "rules_dir": impatient_rules(user), "alertmanager": alertmanager},
        report={"timezone": zone_where_it_is_noon()},
        notify=[{"urls": [webhook.url()], "send": ["alerts"]}],
    )
    up = user.start("up", env=nvml.simulated(gpus=1) | clock.env)

    def values(query):
        return [value for _, value in instant(user.prometheus_url, query)]

    def page():
        return http.get(up.url, timeout=30).text

    def report(start, end):
        up.wait_until(
            lambda: values(f"max(timestamp(gputally_build_info)) > {end + 2}"), "scrapes", timeout=90
        )
        return http.get(f"{up.url}/reports/usage.json?start={start}&end={end}", timeout=120).json()

    up.wait_until(lambda: "report: " in up.output)
    up.wait_until(lambda: values("count(gputally_gpu_observed_seconds_total > 1)") == [7], "every GPU")
    assert values("up") == [1] * 4
    start = int(time.time()) + 1
    whole = report(start, start + 10)
    seconds = [whole["totals"][f"{state}_gpu_hours"] * 3600 for state in ("observed", "allocated", "used")]
    assert seconds == pytest.approx([70, 30, 15], rel=0.15), seconds
    assert len(whole["gpus"]) == len({gpu["uuid"] for gpu in whole["gpus"]}) == 7
    up.wait_until(lambda: all(box.address in page() for box in (*boxes, last)), "every box on the page")
    up.wait_until(lambda: len(values("target:gputally_gpus:info")) == 4, "the rules", timeout=90)
    assert webhook.received() == []

    last.exporter.kill()
    killed = int(time.time())
    up.wait_until(webhook.received, "the message", timeout=120)
    problems = page().partition('id="problems"')[2].partition('id="figures"')[0]
    assert f"{last.address}:10476" in problems, page()
    [alert] = wait_until(lambda: http.get(f"{alertmanager}/api/v2/alerts", timeout=30).json())
    assert (alert["labels"]["alertname"], alert["labels"]["instance"]) == (
        "GputallyExporterDown",
        f"{last.address}:10476",
    )
    coverage = [each["totals"]["coverage"] for each in (whole, report(killed + 5, killed + 10))]
    # The counters move once a second, so 5 seconds of the four live cards read as 4 to 6.
    assert coverage[0] == pytest.approx(1), coverage
    assert 16 / (16 + 15) <= coverage[1] <= 24 / (24 + 15), coverage

    last.start("--web.config.file", "web.yml")
    up.wait_until(lambda: len(webhook.received()) > 1, "the second message", timeout=120)
    clock.shift(14 * 3600)
    [day] = up.wait_until(lambda: list(user.archive.glob("usage/*/*.jsonl")), "the export", timeout=120)
    rows = [row for row in map(json.loads, day.read_text().splitlines()) if row["table"] == "gpus"]
    assert sorted(row["uuid"] for row in rows) == sorted(gpu["uuid"] for gpu in whole["gpus"])
    assert len(webhook.received()) == 2, webhook.received()
    assert all(last.address in repr(message) for message in webhook.received()), webhook.received()
    assert PASSWORD not in up.output + page() + (user.state_dir / "prometheus/prometheus.yml").read_text()


if __name__ == "__main__":
    with ExitStack() as running:
        main(running, Path(sys.argv[1]))
