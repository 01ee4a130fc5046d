"""The Prometheus client, and the periods and selectors that it is asked for. It knows nothing of GPUs."""
