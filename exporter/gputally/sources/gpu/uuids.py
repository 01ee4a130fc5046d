"""A uuid for a card whose driver gives none. Reports take two cards with one uuid for the same card."""

import hashlib
from pathlib import Path

from gputally.config.host import HostConfig
from gputally.sources.small_files import text_of

MACHINE_ID = Path("/etc/machine-id")

_UNSET_BOARD = "03000200-0400-0500-0006-000700080009"  # what many boards leave the factory with


def card_uuid(brand: str, serial: str, address: str, host: HostConfig) -> str:
    own = serial if serial.strip("0") else f"{_host_mark(host)}-{address}"
    return f"{brand.upper()}-{own}"


def _host_mark(host: HostConfig) -> str:
    """The firmware's id is the same inside any container, but only root may read it."""
    name = text_of(host.sysfs / "class/dmi/id/product_uuid").lower()
    if not name.strip("0f-") or name == _UNSET_BOARD:
        # Machines made from one image may share either, but seldom both.
        name = f"{text_of(MACHINE_ID)} {text_of(host.procfs / 'sys/kernel/hostname')}"
    return hashlib.sha256(f"gputally {name}".encode()).hexdigest()[:12]
