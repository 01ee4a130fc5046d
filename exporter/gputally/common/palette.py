"""The colours of the ledger's four states, shared by the workbook, the pages and the dashboards.

They differ in lightness as well as hue, so they survive colour blindness and a grey printer.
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
