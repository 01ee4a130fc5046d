"""Turns readings into counters and gauges, and holds them. It does no I/O, and its clocks are passed in."""
