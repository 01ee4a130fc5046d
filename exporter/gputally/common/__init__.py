"""Helpers that both halves use. Nothing here knows of GPUs or Prometheus."""
