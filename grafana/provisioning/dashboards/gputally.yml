apiVersion: 1
providers:
  - name: gputally
    folder: gputally
    type: file
    options:
      path: /etc/grafana/dashboards
