"""The Prometheus client, and each source's way to GPU-hours."""
