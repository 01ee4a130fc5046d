"""Notices an nginx that runs on this host, so that `gputally check` can say which log to configure."""

import json
import os
import re
from pathlib import Path

from gputally.common.findings import Finding, Level
from gputally.sources.small_files import names_in, text_of

USUAL_LOG = "/var/log/nginx/access.log"
MAX_SHOWN = 5
_OPEN_FLAGS = re.compile(r"^flags:\s*([0-7]+)", re.MULTILINE)


def unwatched_nginx(procfs: Path) -> Finding | None:
    """Advice for a host that runs nginx and has no log configured. None if nginx does not run."""
    folders = (procfs / name for name in names_in(procfs) if name.isdigit())
    running = [folder for folder in folders if text_of(folder / "comm", 16) == "nginx"]
    if not running:
        return None
    logs = sorted({log for process in running for log in _access_logs(process)})[:MAX_SHOWN]
    setting = f"`nginx: {json.dumps(logs or [USUAL_LOG], ensure_ascii=False)}`"
    fix = f"to count its requests, add {setting} to the configuration"
    if not logs:
        fix += ", or the path that its access_log directive has"
    return Finding(Level.ABSENT, "nginx", "it runs on this host, and no access log is configured", fix)


def _access_logs(process: Path) -> set[str]:
    """The files that nginx appends to, less its error logs. Only root and nginx's own user can see them."""
    logs = set()
    for descriptor in names_in(process / "fd"):
        link = process / "fd" / descriptor
        flags = _OPEN_FLAGS.search(text_of(process / "fdinfo" / descriptor))
        try:
            path = os.readlink(link)
            # In a container's nginx, the same path may be another file than ours.
            ours = os.path.isfile(link) and os.path.samefile(link, path)
        except OSError:
            continue
        appended = flags and int(flags[1], 8) & os.O_APPEND
        if ours and appended and descriptor not in ("1", "2") and "error" not in os.path.basename(path):
            logs.add(path)
    return logs
