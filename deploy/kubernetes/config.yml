# Read by the DaemonSet and the CronJob. Every key is in docs/reference/configuration.md.
prometheus:
  url: http://prometheus-operated:9090

report:
  timezone: UTC
  # prices: {H100: 2.50, default: 1.00}

archive:
  # repo: acme/gpu-usage # and: kubectl -n monitoring create secret generic gputally --from-file=hf-token
