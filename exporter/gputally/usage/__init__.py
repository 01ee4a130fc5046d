"""The accounting: from any exporter's samples to a day's GPU-hours."""
