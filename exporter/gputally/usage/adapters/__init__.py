"""One file for each exporter, which turns its series into the common model."""
