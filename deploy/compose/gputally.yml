# Read by the exporter and the export. Every key is in docs/reference/configuration.md.
nginx:
  - path: /var/log/proxy/*.log # written under the llama profile

report:
  timezone: UTC
  # prices: {H100: 2.50, default: 1.00}

archive:
  # repo: acme/gpu-usage # and put HF_TOKEN in .env
