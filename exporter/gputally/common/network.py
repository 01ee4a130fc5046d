"""Which addresses a name has, and which of them are this host's."""

import socket
from contextlib import suppress

WILDCARDS = ("0.0.0.0", "::")
_ANY_PORT = 9


def addresses_of(name: str) -> list[str]:
    """The IP addresses of a host name, or none if it does not resolve. May block."""
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        return []
    return [str(address[0]) for *_, address in found]


def is_this_host(ip: str) -> bool:
    """Whether an IP address is one of ours. It sends nothing."""
    if ip.startswith("127.") or ip in WILDCARDS:
        return True
    # Binding alone proves nothing where ip_nonlocal_bind is set, as for keepalived. So ask for a route from
    # the address to itself. IPv6 routes from any bound address, so there we let it pick.
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        if family == socket.AF_INET:
            probe.bind((ip, 0))
        probe.connect((ip, _ANY_PORT))
        return bool(probe.getsockname()[0] == ip)
    return False
