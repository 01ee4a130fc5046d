"""From other exporters' gauges to GPU-hours: the PromQL that the sources share, and its integration."""
