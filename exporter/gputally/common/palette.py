"""The colours that the workbook, the pages and the dashboards share.

Those of the ledger's four states differ in lightness as well as hue, so they survive colour blindness and a
grey printer.
"""

USED = "#0F7B6C"
IDLE = "#F2A33A"
UNMEASURED = "#8B7FD1"
FREE = "#C5CED8"
DORMANT = "#B8500F"  # a part of idle

# In the order in which they are stacked, from the bottom or the left.
STATES = {"used": USED, "idle": IDLE, "unmeasured": UNMEASURED, "free": FREE}
# The same hues for a dark background, on which free time must still be the quietest.
STATES_ON_DARK = {"used": "#22A392", "idle": IDLE, "unmeasured": UNMEASURED, "free": "#46515F"}
# Five shades of allocation, from the least.
HEAT = ("#EAF2FA", "#C3DAF0", "#8DB9E2", "#3F7FBF", "#1D4E89")
HEAT_ON_DARK = ("#222F3E", "#28496E", "#3570AB", "#62A0DC", "#B5D6F5")

# Text and backgrounds, by the name of each one's CSS variable.
PAGE = {
    "ground": "#F3F5F8",
    "paper": "#FFFFFF",
    "ink": "#1B2733",
    "muted": "#5B6877",
    "rule": "#DDE2E8",
    "link": "#0B5CAD",
    "bad": "#B3261E",
    "warn": "#8A5200",
    "warning-ink": "#6B4100",
    "warning-paper": "#FFF4DC",
}
PAGE_ON_DARK = {
    "ground": "#10151B",
    "paper": "#19212A",
    "ink": "#E6EBF0",
    "muted": "#9AA7B5",
    "rule": "#2C3743",
    "link": "#7DB7F5",
    "bad": "#FF8A80",
    "warn": "#F5CF8E",
    "warning-ink": "#F5CF8E",
    "warning-paper": "#33280F",
}
NOTICE = "#B3261E"  # behind white text, in either scheme
