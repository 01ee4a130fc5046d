"""The manifests on a real kube-apiserver with etcd. CONTRIBUTING.md has the command that runs this."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.rigs.programs import ROOT, Program, free_port, require

FOLDER = os.environ.get("KUBERNETES_BIN")
pytestmark = pytest.mark.skipif(not FOLDER, reason="KUBERNETES_BIN names no folder with kube-apiserver")


def definition(kind):
    """A stand-in for the Prometheus Operator's definition, which takes any fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    home, programs, port = tmp_path_factory.mktemp("kubernetes"), Path(FOLDER).absolute(), free_port(3)
    clients, peers, key = f"http://127.0.0.1:{port + 1}", f"http://127.0.0.1:{port + 2}", home / "key.pem"
    subprocess.run([require("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    token = os.urandom(16).hex()
    (home / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    etcd = [
        *(programs / "etcd", f"--data-dir={home}/etcd", f"--initial-cluster=default={peers}"),
        *(f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"),
        *(f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"),
    ]
    server = [
        *(programs / "kube-apiserver", f"--etcd-servers={clients}", f"--cert-dir={home}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24", "--allow-privileged"),
        *(f"--token-auth-file={home}/tokens.csv", "--service-account-issuer=test"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
    ]
    env = {"HOME": str(home)}

    def run(*arguments, document=None, check=True):
        access = [f"--server=https://127.0.0.1:{port}", f"--token={token}"]
        command = [programs / "kubectl", *access, f"--certificate-authority={home}/apiserver.crt", *arguments]
        stdin = json.dumps(document) if document else ""
        result = subprocess.run(
            command, input=stdin, env=env, capture_output=True, text=True, timeout=60, check=False
        )
        assert not (check and result.returncode), result.stderr
        return result

    with Program(etcd, home / "etcd.log", env=env), Program(server, home / "server.log", env=env) as running:
        running.wait_until(lambda: run("get", "--raw=/readyz", check=False).stdout == "ok", every=1)
        run("create", "namespace", "monitoring")
        for kind in ("ServiceMonitor", "PrometheusRule"):
            run("apply", "-f", "-", document=definition(kind))
        run("wait", "--for=condition=established", "crd", "--all")
        yield run


def pod_spec(kubectl):
    daemon = json.loads(kubectl("-n", "monitoring", "get", "daemonset/gputally", "-o", "json").stdout)
    return daemon["spec"]["template"]["spec"]


def test_the_manifests_are_accepted_as_they_are_and_with_their_patches(kubectl, tmp_path):
    folder = shutil.copytree(ROOT / "deploy/kubernetes", tmp_path / "kubernetes")
    apply = ("apply", "--validate=strict", "--warnings-as-errors", "-k", folder)
    made = {line.partition("/")[0].partition(".")[0] for line in kubectl(*apply).stdout.splitlines()}
    assert made >= {"daemonset", "cronjob", "service", "configmap", "servicemonitor", "prometheusrule"}
    assert pod_spec(kubectl)["runtimeClassName"] == "nvidia"

    index = folder / "kustomization.yaml"
    index.write_text(index.read_text().replace("# - path:", "- path:"))
    kubectl(*apply)
    patched = pod_spec(kubectl)
    assert "runtimeClassName" not in patched
    assert patched["containers"][0]["securityContext"]["privileged"]

    daemon = folder / "daemonset.yaml"
    daemon.write_text(daemon.read_text().replace("hostPID", "hostPid"))
    assert "hostPid" in kubectl(*apply, check=False).stderr
