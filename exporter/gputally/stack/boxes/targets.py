"""Which targets Prometheus cannot scrape, why, and what to do about it."""

import re
from collections.abc import Collection

from gputally.common.errors import Failure
from gputally.common.findings import Finding, Level
from gputally.query.client import Client
from gputally.query.selectors import one_of
from gputally.series import clean_label

_MAX_POOLS_ASKED = 5
_ENTRY = "in its entry in up.targets, then restart gputally"
# What an error says, and the fixes for our own Prometheus and for another.
_FIXES = (
    (
        r"HTTP response to HTTPS|not look like a TLS",
        f"write http:// {_ENTRY}",
        "set its scrape job's scheme to http",
    ),
    (
        "HTTP status 40[13]",
        f"set the right username and password_file {_ENTRY}",
        "give its scrape job the right password",
    ),
    (
        r"x509|tls:|certificate",
        f"check the host name, ca_file and cert_file {_ENTRY}",
        "check its scrape job's tls_config",
    ),
    (
        r"no such host|lookup ",
        f"correct its name in DNS, or {_ENTRY}",
        "correct its name in DNS or in its scrape job",
    ),
    (
        r"connection refused",
        "start `gputally serve` there, with a --web.listen-address that this host can reach",
        "start its exporter, or take it out of the scrape job",
    ),
    (
        r"EOF|reset by peer",
        f"if it has TLS, write https:// {_ENTRY}",
        "check its scrape job's scheme",
    ),
    (
        "",
        "check that the box and its exporter run, and that no firewall is in the way",
        "check that the box and its exporter run, and see Prometheus' page of targets",
    ),
)


def target_states(client: Client, jobs: Collection[str], now: float) -> dict[str, bool]:
    """Whether each instance of these jobs answers, through any of them."""
    found = client.instant(f"max by (instance) (up{{{one_of('job', jobs)}}})", now) if jobs else []
    return {one.labels.get("instance", ""): one.values[0] > 0 for one in found}


def scrape_errors(client: Client, pools: Collection[str] | None) -> dict[str, str]:
    """The last error of each instance in these scrape pools, or in all. Not every server tells."""
    errors: dict[str, str] = {}
    for pool in [None] if pools is None else sorted(pools)[:_MAX_POOLS_ASKED]:
        try:
            errors |= client.scrape_errors(pool)
        except Failure:
            break
    # Our own port differs at each try, and a finding is logged whenever it changes.
    return {instance: re.sub(r"\S+:\d+->", "", error) for instance, error in errors.items()}


def down_finding(instance: str, error: str, *, our_prometheus: bool) -> Finding:
    ours, theirs = next(fixes for words, *fixes in _FIXES if re.search(words, error))
    cause = re.sub(r'^Get "[^"]*": ', "", error)
    text = f"Prometheus cannot scrape it{f' ({cause})' if cause else ''}, so its GPUs are unknown"
    return Finding(Level.WARNING, f"box {clean_label(instance)}", text, ours if our_prometheus else theirs)
