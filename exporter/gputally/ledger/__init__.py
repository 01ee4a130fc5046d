"""Readings in, counters out. Pure: the clock is passed in."""
