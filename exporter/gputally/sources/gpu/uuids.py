"""Makes a uuid for a card whose driver gives none. It must be unique: reports take one uuid for one card."""

import hashlib
from pathlib import Path

from gputally.config.host import HostConfig
from gputally.sources.small_files import text_of

MACHINE_ID = Path("/etc/machine-id")
DEFAULT_PREFIX = "GPU"

_UNSET_BOARD = "03000200-0400-0500-0006-000700080009"  # what many boards leave the factory with


def card_uuid(serial: str, address: str, host: HostConfig, *, prefix: str = DEFAULT_PREFIX) -> str:
    """A uuid from the card's serial number, or else from this host and the card's address on its bus.

    Reports drop the default prefix (see `plain_uuid`), so the card is the same one to an exporter that gives
    the bare serial. Other prefixes are for the readers that were released with them.
    """
    own = serial if serial.strip("0") else f"{_host_mark(host)}-{address}"
    return f"{prefix}-{own}"


def _host_mark(host: HostConfig) -> str:
    """A short hash that identifies this host. The firmware's id is best, but only root may read it."""
    name = text_of(host.sysfs / "class/dmi/id/product_uuid").lower()
    if not name.strip("0f-") or name == _UNSET_BOARD:
        # Machines made from one image may share a machine id or a host name, but seldom both.
        name = f"{text_of(MACHINE_ID)} {text_of(host.procfs / 'sys/kernel/hostname')}"
    return hashlib.sha256(f"gputally {name}".encode()).hexdigest()[:12]
