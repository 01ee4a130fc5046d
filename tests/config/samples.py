"""A configuration that uses most kinds of value."""

FULL = """\
state_dir: ~/state
gpus:
  interval: 2s
llm:
  discover: no
  backends:
    - url: http://127.0.0.1:7861-7876
      pool: 研究
      api_key_file: keys/llama
nginx:
  - path: /var/log/nginx/access.log
prometheus:
  url: prometheus.lab:9090
report:
  timezone: Europe/Berlin
  prices:
    H100: "2.50"
    default: 1
  teams: {recherché: [ml-*, no, 010]}
archive:
"""
