"""How long `./scripts/run demo` takes to give a page, a week's report and a full archive."""

import os
import tempfile
import time
from pathlib import Path

from benchmarks.rig import cpu_seconds, is_large, resident_mib, verdict
from tests.rigs.programs import ROOT, Program, free_port
from tests.rigs.user import http


def main():
    if is_large(__doc__):
        return
    web, prometheus = (f"127.0.0.1:{free_port()}" for _ in range(2))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.yml").write_text("state_dir: state\n")
        command = [ROOT / "scripts/run", "demo", "--config", folder / "config.yml"]
        command += ["--web.listen-address", web, "--prometheus.listen-address", prometheus]
        env = {name: value for name, value in os.environ.items() if not name.startswith("GPUTALLY_")}
        start = time.perf_counter()
        with Program(command, folder / "log", cwd=folder, env=env) as demo:

            def seconds_until(condition):
                demo.wait_until(condition, timeout=600)
                return time.perf_counter() - start

            def shows(path, text):
                return text in http.get(f"http://{web}/{path}", timeout=300).text

            page = seconds_until(lambda: shows("", "jupyter-scratch"))
            report = seconds_until(lambda: shows("reports/week.html", "ml-train"))
            cpu = cpu_seconds(demo.pid)
            archive = seconds_until(lambda: len(list(folder.glob("state/demo/archive/usage/*/*.jsonl"))) >= 6)
            demo.wait_until(lambda: "export: Archived" in demo.output, timeout=600)
            memory = resident_mib(demo.pid)
            demo.stop()
    print(
        f"status page {page:.1f} s, week's report {report:.1f} s ({cpu:.1f} CPU-s), archive {archive:.1f} s"
    )
    print(
        f"  {report:.1f} s  {verdict(report, limit=60, target=20)}; then {memory:.0f} MiB with its Prometheus"
    )


if __name__ == "__main__":
    main()
