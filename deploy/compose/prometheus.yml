global:
  scrape_interval: 15s # Grafana's data source is told the same
  evaluation_interval: 15s

rule_files:
  - rules/*.yml

scrape_configs:
  - job_name: gputally
    static_configs:
      - targets: ["127.0.0.1:10476"]
