"""The exporter, a local Prometheus and the daily export, run together."""
