"""The other boxes on the status page of `up`, as Prometheus knows them."""
