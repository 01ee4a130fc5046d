"""python -m tests.fuzz TARGET [SECONDS]: runs atheris. test_finds.py replays what it saves."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gputally"], enable_loader_override=False):
    from tests.fuzz.targets import TARGETS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
name, seconds = sys.argv[1], (sys.argv[2:] or ["180"])[0]
target, seeds = TARGETS[name]
corpus = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
for number, seed in enumerate(seeds):
    (corpus / str(number)).write_bytes(seed)
finds = Path(__file__).with_name("finds") / f"{name}-"
finds.parent.mkdir(exist_ok=True)
flags = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=1024", f"-artifact_prefix={finds}"]
atheris.Setup([sys.argv[0], str(corpus), *flags], target)
atheris.Fuzz()
