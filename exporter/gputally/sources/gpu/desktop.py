"""Tells a desktop's processes, which do not count as holding a GPU, from real work."""

# A graphics process this large or this busy is a renderer, and does hold the card.
RENDERER_MEMORY_BYTES = 2 << 30
RENDERER_UTILIZATION = 0.5

_KERNEL_NAME_LENGTH = 15
_DISPLAY_SERVERS = frozenset(
    name[:_KERNEL_NAME_LENGTH]
    for name in (
        *("X", "Xorg", "Xwayland", "gnome-shell", "gnome-remote-desktop-daemon", "mutter", "kwin_wayland"),
        *("kwin_x11", "plasmashell", "cinnamon", "xfwm4", "sway", "Hyprland", "weston", "cosmic-comp"),
        *("gamescope", "gamescope-wl", "labwc", "niri", "wayfire"),
    )
)


def is_display_server(command: str) -> bool:
    return command.rpartition("/")[2][:_KERNEL_NAME_LENGTH] in _DISPLAY_SERVERS


def only_draws(command: str, *, computes: bool, memory_bytes: int | None, utilization: float | None) -> bool:
    """Whether a process is a display server, or a light graphics program."""
    light = (memory_bytes or 0) < RENDERER_MEMORY_BYTES and (utilization or 0) < RENDERER_UTILIZATION
    return is_display_server(command) or (light and not computes)
