"""Outputs other than Prometheus: Redis and the live files. Each runs as a collector does."""
