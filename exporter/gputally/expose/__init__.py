"""Runs the collectors, saves their counters, and serves /metrics and the status page."""
