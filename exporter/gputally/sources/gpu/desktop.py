"""Tells a desktop's processes, which do not count as holding a GPU, from real work.

What a process does decides: whether it draws, how large it is, and how busy. Names only settle the cases that
look like a job, such as a large compositor, or a remote desktop's encoder that never draws.
"""

from collections.abc import Sequence
from typing import NamedTuple

# A graphics process this large or this busy is a renderer, and does hold the card.
RENDERER_MEMORY_BYTES = 2 << 30
RENDERER_UTILIZATION = 0.5
# Toolkits that draw through Vulkan are listed as computing too. A CUDA job that also draws is larger.
TOOLKIT_MEMORY_BYTES = 256 << 20

MPS_SERVER = "nvidia-cuda-mps-server"
_BROWSER_FLAG = "--type=gpu-process"  # Chromium's, and so every Electron program's
_KERNEL_NAME_LENGTH = 15
_DISPLAY_SERVERS = frozenset(
    name[:_KERNEL_NAME_LENGTH]
    for name in (
        *("X", "Xorg", "Xwayland", "gnome-shell", "gnome-remote-desktop-daemon", "mutter", "kwin_wayland"),
        *("kwin_x11", "plasmashell", "cinnamon", "xfwm4", "sway", "Hyprland", "weston", "cosmic-comp"),
        *("gamescope", "gamescope-wl", "labwc", "niri", "wayfire", "sunshine", "krdpserver"),
    )
)


class CardProcess(NamedTuple):
    """A process on a card, as the driver describes it."""

    command: str  # it may have a path and arguments
    draws: bool
    computes: bool
    memory_bytes: int | None
    utilization: float | None


def is_display_server(command: str) -> bool:
    return _program(command)[:_KERNEL_NAME_LENGTH] in _DISPLAY_SERVERS


def is_mps_server(command: str) -> bool:
    return _program(command) == MPS_SERVER


def hold_nothing(clients: Sequence[CardProcess]) -> list[bool]:
    """For each of a card's processes, whether it is part of a desktop, or an MPS server that only waits."""
    has_desktop = any(
        each.draws and (not each.computes or is_display_server(each.command)) for each in clients
    )
    return [_holds_nothing(each, has_desktop) for each in clients]


def deciding_words(command: str) -> str:
    """The part of a command that this module acts on. It is all from the names above, so it is no secret."""
    if is_mps_server(command):
        return MPS_SERVER
    if is_display_server(command):
        return _program(command)[:_KERNEL_NAME_LENGTH]
    return f"browser {_BROWSER_FLAG}" if _BROWSER_FLAG in command else ""


def _holds_nothing(client: CardProcess, has_desktop: bool) -> bool:
    memory, utilization = client.memory_bytes, client.utilization or 0
    light = (memory or 0) < RENDERER_MEMORY_BYTES and utilization < RENDERER_UTILIZATION
    small = memory is not None and memory < TOOLKIT_MEMORY_BYTES
    if is_display_server(client.command):
        return client.draws or light
    if is_mps_server(client.command):
        return small and not utilization
    if not (client.draws and light):
        return False
    return not client.computes or (has_desktop and (small or _BROWSER_FLAG in client.command))


def _program(command: str) -> str:
    return command.partition(" ")[0].rpartition("/")[2]
