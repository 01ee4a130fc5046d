apiVersion: 1
datasources:
  - name: Prometheus
    uid: gputally-prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL # Grafana takes it from its environment
    isDefault: true
    jsonData:
      timeInterval: 15s # Prometheus' scrape interval
